"""Tests the devices of the user's own environment, without any workload."""
