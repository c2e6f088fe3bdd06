"""Tests the devices of the user's own environment, apart from any workload."""
