"""Records on disk: reading and writing them atomically, packing them and merging results folders."""
