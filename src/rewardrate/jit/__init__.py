"""Compiles the methods of ordinary Python objects. It has no dependency on reinforcement learning."""
