"""What runs inside the target: Python 3.10+, the standard library, relative imports only."""
