"""Plain data that every other package shares: the record schema, names, kinds of finding and errors."""
