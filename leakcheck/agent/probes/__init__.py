"""Questions about the heap that only the process itself can answer. They only observe."""
