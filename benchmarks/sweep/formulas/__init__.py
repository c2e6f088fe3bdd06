"""Independent formulas in NumPy and float64, written from Keras's docs and the papers that they cite.

A formula's keyword arguments are those of Keras's class. Nothing here imports Keras.
"""
