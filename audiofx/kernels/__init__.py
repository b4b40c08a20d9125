"""Optional compiled versions of the NumPy kernels. docs/kernels.md tells how they work."""
