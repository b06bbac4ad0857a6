"""Saved agents: their container, encoding, declared state and migrations."""
