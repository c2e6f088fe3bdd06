"""The parts of perf/speed.py."""
