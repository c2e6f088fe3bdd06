"""The built-in workloads. They use the same public API as a user's."""
