"""Finds, locks and installs stacks. A stack is one Keras and one TensorFlow, with the packages that they need."""
