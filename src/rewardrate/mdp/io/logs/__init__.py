"""Turning the rows of a log as it was recorded into transitions."""
