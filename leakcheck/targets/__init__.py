"""Applies load to a workload, and talks to the agents inside it."""
