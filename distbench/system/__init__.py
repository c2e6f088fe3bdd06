"""Files, locks, processes and facts about the machine. Nothing here knows about training."""
