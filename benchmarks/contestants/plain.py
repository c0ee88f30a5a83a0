"""Work that imports no library here: a matrix product, and whole processes."""

import subprocess
import sys

import numpy as np

from benchmarks.contestants import Job
from benchmarks.problems import Problem, reference_file

_SCRIPT = """
import sys
import pandas as pd
from statsmodels.formula.api import ols
print(ols(sys.argv[2], pd.read_csv(sys.argv[1])).fit().summary())
"""


def gram(data: tuple[np.ndarray, np.ndarray]) -> Job:
    X = data[0]
    return Job(lambda seed: X.T @ X)


def command(problem: Problem, library: str) -> Job:
    program = {"bayeslin": ["-m", "bayeslin", "fit"], "statsmodels": ["-c", _SCRIPT]}[library]
    line = [sys.executable, *program, reference_file("kidiq"), problem.formula]
    return Job(lambda seed: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))
