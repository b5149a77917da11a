"""Runs a workflow through faults, to find the steps that are not safe to repeat."""
