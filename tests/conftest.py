import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
# A shell's background job ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data with right answers."""
    default = Path(__file__).parents[2] / "shared" / "reference"
    folder = Path(os.environ.get("BAYESLIN_REFERENCE", default))
    if not folder.is_dir():
        pytest.skip(f"no reference data in {folder}; set BAYESLIN_REFERENCE")
    return folder


@pytest.fixture
def five_rows():
    """Least squares gives 1.4 + 0.8 x."""
    return pd.DataFrame({"x": [0.0, 1, 2, 3, 4], "y": [1.0, 3, 2, 5, 4]})
