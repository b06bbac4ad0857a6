"""Arithmetic, graph searches and linear solvers shared by the solvers, the theory and estimation."""
