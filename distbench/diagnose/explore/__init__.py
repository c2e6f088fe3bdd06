"""`distbench explore`: a seeded search over combinations of features, strategies and laws."""
