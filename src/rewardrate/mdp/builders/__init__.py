"""Conversion of other model descriptions to outcome arrays."""
