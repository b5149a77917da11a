"""Reads the resources of a process tree from outside."""
