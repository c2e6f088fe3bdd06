"""Commands that look for the cause of a fault: bisect, repro and doctor."""
