"""A sweep of Keras's API, which lists the classes that a stack has and tries each with arguments of its own."""
