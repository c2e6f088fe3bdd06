"""The workloads of perf/laws.py: healthy ones, and a planted break of each law."""
