"""Load drivers: a function, HTTP requests, or a locustfile."""
