"""`distbench run --executor slurm`. Only this package imports submitit."""
