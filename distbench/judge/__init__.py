"""Pure functions that turn measured records into findings, faults and decisions about upgrades."""
