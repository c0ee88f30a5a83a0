"""Parquet gives the table that was saved, as its metadata describe it."""

import subprocess
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayeslin as bl

TABLE = pd.DataFrame(
    {
        "grade": pd.Categorical([10, 30, 20, 10, None, 30, 20], ordered=True),
        "x": [1.0, 2, 4, 3, 9, 7, 5],
        "y": [2.0, -7, 3, 1, 8, 6, 5],
    },
    pd.Index([7, 3, 9, 1, 2, 8, 4], name="case"),
)


@pytest.fixture
def path(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.mark.filterwarnings("ignore:Dropped 1 of 7")
def test_index_and_categories_are_those_saved(path):
    assert_frame_equal(bl.read_table(path), TABLE, check_categorical=False, check_dtype=False)
    assert bl.fit("y ~ .", path).coef.to_dict() == bl.fit("y ~ .", TABLE).coef.to_dict()
    assert "case" in bl.fit("y ~ case", path).coef


def test_options_apply_or_are_refused(path):
    table = bl.read_table(path, missing_marks=["-7"], labels=["x"])
    assert table["y"].sum() == 25
    assert table["x"].tolist() == list("1243975")
    with pytest.raises(ValueError, match="`skip_lines` does not apply"):
        bl.read_table(path, skip_lines=[2])


def test_a_folder_loses_no_file(path):
    TABLE.to_parquet(path.with_name("u.parquet.snappy"))
    path.with_name("README.md").write_text("Two parts.")
    assert bl.fit("y ~ x", path.parent).n == 14
    TABLE.to_csv(path.with_name("v.csv"))
    with pytest.raises(ValueError, match=r"v\.csv.*\*\.parquet"):
        bl.fit("y ~ x", path.parent)


def test_periods_in_a_process_that_has_not_seen_one(path):
    pd.DataFrame({"q": pd.period_range("2021Q2", periods=2, freq="Q")}).to_parquet(path)
    code = f"import bayeslin as bl; print(*bl.read_table({str(path)!r})['q'])"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"2021Q2", b"2021Q3"]
