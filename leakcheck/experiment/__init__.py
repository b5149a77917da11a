"""Drive, settle, record, and ask whether to stop."""
