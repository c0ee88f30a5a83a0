"""Methods beside the main path: gradient descent, ridge paths and local fits."""
