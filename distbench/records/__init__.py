"""What was measured: the schema, and atomic reads and writes. Only `schema` is imported inside a stack."""
