"""Seeded nonsense in place of a formula, in a process with limited time and memory."""

import linecache
import random
import subprocess
import sys
import traceback
import warnings

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

COLUMNS = ["x", "z", "g", "d", "b", "`a b`", "y"]
CONSTANTS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e300",
    "99999",
    "'a'",
    "True",
    "None",
    "[1, 2]",
    "[]",
]
FUNCTIONS = "I C Q c s bs cr poly rbf sigmoid fourier scale center log exp offset own Treatment"
KEYWORDS = "k df degree knots raw levels width centers period contrasts lower_bound constraints"
NOISE = [*"~|()[]{}`'\",.=%^*:/+-\\#@!\n\0 é", "||", "**", "%in%", "lambda:", "exit()", "9" * 5000]


def expression(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.4:
        return rng.choice(COLUMNS if rng.random() < 0.8 else CONSTANTS)
    if kind < 0.5:
        operator = rng.choice(["+", "*", "/", "**", "==", ">", "&", "%"])
        return f"I({expression(rng, depth - 1)} {operator} {expression(rng, depth - 1)})"
    arguments = [expression(rng, depth - 1), *rng.sample(CONSTANTS, rng.choice([0, 0, 1, 2]))]
    if rng.random() < 0.4:
        arguments.append(f"{rng.choice(KEYWORDS.split())}={rng.choice(CONSTANTS)}")
    return f"{rng.choice(FUNCTIONS.split())}({', '.join(arguments)})"


def terms(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return expression(rng, 2)
    operator = rng.choice(["+", "+", "+", "-", "*", ":", "/", "**", "|", "||"])
    text = f"{terms(rng, depth - 1)} {operator} {terms(rng, depth - 1)}"
    return f"({text})" if "|" in operator or rng.random() < 0.3 else text


def formula(rng):
    text = f"{'y' if rng.random() < 0.9 else expression(rng, 2)} ~ {terms(rng, rng.randrange(3))}"
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at]
            + rng.choice(NOISE) * rng.choice([1, 1, 1, 300])
            + text[at + rng.randrange(2) :]
        )
    return text


def stress(count):
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", bl.BayeslinWarning)
    x, z, wide, y = np.random.default_rng(0).uniform(0.5, 3, (4, 30))
    table = pd.DataFrame({"x": x, "z": z, "a b": wide, "y": y, "g": list("abc") * 10, "b": x > z})
    table["d"] = pd.date_range("2020", periods=30)
    rng, fitted = random.Random(0), 0
    for _ in range(count):
        text = formula(rng)
        try:
            functions = {"own": lambda x, *_, **__: x} if "own(" in text else None
            fit = bl.fit(text, table, functions=functions, method="exact")
            assert np.isfinite(fit.predict(table[:2]).to_numpy()).all(), text
            fitted += 1
        except Exception as error:
            *_, (frame, line) = traceback.walk_tb(error.__traceback__)
            said = linecache.getline(frame.f_code.co_filename, line).lstrip()
            ours = frame.f_globals["__name__"].startswith("bayeslin") and said.startswith("raise")
            if not (ours and isinstance(error, ValueError | TypeError)):
                raise AssertionError(text[:500]) from error
    assert count / 20 < fitted < count / 2, fitted


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.slow
def test_a_formula_gives_a_fit_or_a_clear_error():
    subprocess.run([sys.executable, __file__, "2000"], check=True, timeout=300)


if __name__ == "__main__":
    stress(int(sys.argv[1]))
