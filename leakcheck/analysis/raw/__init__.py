"""Series that others recorded, with no forced collection and no control of the load."""
