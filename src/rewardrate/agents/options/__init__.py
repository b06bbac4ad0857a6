"""Learning with options, from Wan, Naik & Sutton (2021), arXiv:2110.13855."""
