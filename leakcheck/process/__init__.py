"""Starts and ends processes, and talks to the agents inside them."""
