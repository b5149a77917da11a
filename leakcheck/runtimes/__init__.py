"""What each kind of process offers: a collection, exact counters, and probes of its heap."""
