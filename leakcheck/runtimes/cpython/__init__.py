"""CPython, through its agent and by reading its memory from outside."""
