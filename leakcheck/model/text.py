"""Other programs' words, made safe to show."""

import re

UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(words: str) -> str:
    """Without what a terminal would obey or XML cannot hold."""
    return UNPRINTABLE.sub("?", words)
