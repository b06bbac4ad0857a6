"""Actor-critic methods."""
