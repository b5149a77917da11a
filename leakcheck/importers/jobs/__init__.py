"""Job logs, from any program."""
