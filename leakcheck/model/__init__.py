"""Plain types and units that every layer shares. Standard library only."""
