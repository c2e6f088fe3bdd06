"""Everything that knows asv: its plugin classes, its files, and the series that it sees."""
