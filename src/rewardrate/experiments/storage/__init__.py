"""The output directory, as specified in docs/results-format.md. Imports no execution code."""
