"""Findings as people and scripts read them."""
