"""The agent and task interfaces, and the interaction loop that joins them."""
