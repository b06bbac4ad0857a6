"""Prediction: learning the values and reward rate of a given policy."""
