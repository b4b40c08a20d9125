"""Users' own stages: the classes they build on, and how they are found and run."""
