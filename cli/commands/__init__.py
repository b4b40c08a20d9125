"""One module for each command. Its `command` is the click command that `main` looks up."""
