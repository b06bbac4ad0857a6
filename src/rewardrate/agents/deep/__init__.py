"""Agents whose value function is a neural network."""
