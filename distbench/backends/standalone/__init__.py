"""Scripts that run in a user's own Python, so they import nothing of distbench and work from Python 3.9 on."""
