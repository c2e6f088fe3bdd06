"""Trains a workload as its author wrote it: its data, its model, fit() or a custom loop, and timing."""
