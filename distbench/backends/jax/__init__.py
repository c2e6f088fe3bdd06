"""The JAX backend. `host`, `repro` and `strategy_code` are the host's half; the other modules import JAX."""
