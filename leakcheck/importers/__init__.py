"""Turns what other programs recorded into a Recording."""
