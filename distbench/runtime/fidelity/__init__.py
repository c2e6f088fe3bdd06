"""Compares a training with the same training on one device: traces, twins and restarted steps."""
