"""Reading and writing models, logs, policies and options as tables."""
