"""The algorithms behind `solve`."""
