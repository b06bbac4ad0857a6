"""Planning: learning from transitions sampled from a model, from Wan, Naik & Sutton (2021), arXiv:2006.16318."""
