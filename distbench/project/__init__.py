"""A user's project on disk: its settings, its workload files and their versions. No workload is imported here."""
