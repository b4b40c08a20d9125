"""Optional compiled twins of the NumPy kernels. docs/kernels.md tells how they work."""
