"""A replacement for `rng` that enumerates its draws instead of sampling them."""
