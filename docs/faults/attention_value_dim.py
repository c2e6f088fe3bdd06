"""On JAX, MultiHeadAttention crashes if `value_dim` is not `key_dim`."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

x = np.ones((1, 5, 4), "float32")
keras.layers.MultiHeadAttention(num_heads=2, key_dim=3, value_dim=2)(x, x, return_attention_scores=WORKAROUND)
