"""The checks of each family: what Keras computes for a member, beside what it should be."""
