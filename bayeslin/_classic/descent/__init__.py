"""Least squares by batch, mini-batch and stochastic gradient descent."""

from bayeslin._classic.descent.run import Descent, gradient_descent

__all__ = ["Descent", "gradient_descent"]
