"""Adapters that run a Gymnasium environment as a task."""
