"""The one judge of memory: readings, split at restarts, estimated, and decided."""
