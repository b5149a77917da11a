"""The knee: the concurrency past which more workers only wait."""
