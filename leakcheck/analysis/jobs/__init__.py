"""What jobs did: their waits and failures, and whether they did the work that was asked."""
