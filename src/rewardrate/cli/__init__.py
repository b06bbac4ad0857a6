"""The `rewardrate` command-line interface: thin wrappers around the public functions."""
