"""Built-in tasks with real-valued states."""
