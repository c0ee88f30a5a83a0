"""Generated files: a sound one is read exactly, and a damaged one never gives a stray exception."""

import csv
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslin._io.files import read_table

ROW = st.tuples(
    st.text("abé ,;\"'|\n", max_size=6).map(lambda text: f"g{text}h"),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
)
PIECES = [
    *',;\t |"\n\n\r\0.-+()e%$#:/\ufeff\u00a0−é²٣',
    *("1,234", "1.234", "03/04/2020", "9999-12-31", "0000-01-01", "1e999", "9" * 30, "NA", "Total"),
    *("12:30", " 25:00", "T10:00+99:00", "Jan 20", "TRUE", "inf", "nan", "sep=", ",,,", "x", "0x1"),
]
SOUND = [
    "day,g,x,y\n2020-01-31,a,1,2.5\n2020-02-01,b,2,3.5\n2020-02-02,a,4,-1\n2020-02-03,b,9,7\n",
    "Title\nday;x;y\n31.01.2020 10:00;1.200,5;2\n01.02.2020 11:30;2,5;3\n",
    'x y g\n1 2 "a b"\n3 4 c\n',
    "x\n1\n2\n",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("generated") / "table.csv"


@pytest.mark.filterwarnings("ignore:.*were read as two categories")
@given(
    rows=st.lists(ROW, min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal=st.sampled_from(".,"),
)
def test_what_the_csv_module_writes_is_read_bit_for_bit(path, rows, separator, quoting, decimal):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerow("gnx")
        writer.writerows((g, n, repr(x).replace(".", decimal)) for g, n, x in rows)
    table = read_table(path, decimal=decimal, totals="keep")
    assert list(table.itertuples(index=False, name=None)) == rows


def damaged(rng):
    text = rng.choice(SOUND)
    for _ in range(rng.choice([1, 2, 4, 20])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 8]) :]
    return text


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
@pytest.mark.slow
def test_a_damaged_file_gives_a_table_or_our_own_error(path):
    rng = random.Random(0)
    for _ in range(200):
        path.write_bytes(damaged(rng).encode())
        try:
            assert len(read_table(path)) > 0
        except ValueError as error:
            # A library's ValueError is a fault too: ours give a line, a column or an option.
            if not re.search(r"[Ll]ine \d|column names|named|--encoding", str(error)):
                raise
