"""Code generation. This is the only package that imports Numba."""
