"""A feature folder: its manifest, and the files that a run writes into it."""
