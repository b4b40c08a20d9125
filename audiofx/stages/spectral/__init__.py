"""Stages that make spectra, project and describe them, and turn them back into samples."""
