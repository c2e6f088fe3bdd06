"""Workloads for perf/detection.py: faults planted in real training, and healthy runs that tempt a false alarm."""
