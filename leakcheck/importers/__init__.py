"""Turns files that other programs wrote into a Recording."""
