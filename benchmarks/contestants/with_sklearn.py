"""scikit-learn's Bayesian regression."""

import numpy as np
from sklearn.linear_model import BayesianRidge

from benchmarks.contestants import Job


def exact(data: tuple[np.ndarray, np.ndarray]) -> Job:
    return Job(lambda seed: BayesianRidge().fit(*data), lambda fit: [fit.intercept_, *fit.coef_])
