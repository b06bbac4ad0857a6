"""General utilities, with no dependency on Numba or on reinforcement learning."""
