"""Experiments that explain a growth, beside the readings that measure it."""
