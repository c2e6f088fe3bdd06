"""The one list of faults. A fault is one cause, whatever machines, tracks and cases show it."""
