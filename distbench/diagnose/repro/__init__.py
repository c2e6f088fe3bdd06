"""Turns a fault into a script that needs no distbench, with its pins and the settings that avoid the fault."""
