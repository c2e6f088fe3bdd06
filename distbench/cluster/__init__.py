"""Measures on several nodes: under any launcher that sets TF_CONFIG, or as Slurm jobs."""
