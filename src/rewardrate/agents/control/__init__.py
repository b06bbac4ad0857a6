"""Control with tabular or linear action values."""
