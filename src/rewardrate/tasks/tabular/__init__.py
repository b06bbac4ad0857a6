"""Built-in finite tasks, each of which declares its model."""
