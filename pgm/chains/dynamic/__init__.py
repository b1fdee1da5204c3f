"""Dynamic networks: one step's tables, repeated."""
