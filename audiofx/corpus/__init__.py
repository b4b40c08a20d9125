"""Finding inputs, running many of them, and resuming."""
