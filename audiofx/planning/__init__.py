"""Turns a config into a plan: its stages bound to a sample rate, joined and fused."""
