"""The processes of a stack: the server, the watchdog and the workers of a training."""
