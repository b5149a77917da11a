"""Recording to Findings: pure functions, with no clock and no I/O."""
