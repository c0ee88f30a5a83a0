"""The Gaussian part of a model, given its hyperparameters. NumPy and SciPy only."""
