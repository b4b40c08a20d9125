"""Stages that pad, regroup, drop, join or pool rows."""
