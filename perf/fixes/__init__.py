"""What held_out.py needs: the fixes in Keras's log, their stacks, and the order in which cases are tried."""
