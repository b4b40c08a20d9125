"""Signal processing on NumPy arrays: the cores that the operators and the stages share."""
