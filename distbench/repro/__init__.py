"""A fault as a script that needs no distbench, with its pins, a bug report, and the settings that avoid it."""
