"""The TensorFlow backend. `host` and `strategy_code` are the host's half; the other modules import TensorFlow."""
