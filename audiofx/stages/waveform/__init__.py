"""Stages that measure or adjust samples, with no spectrum."""
