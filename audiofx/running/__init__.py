"""Runs a plan on blocks of audio, and gathers the results."""
