"""Plain types and units that every layer shares."""
