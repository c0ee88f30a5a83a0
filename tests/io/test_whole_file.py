"""A file has one table, one header or none, and one reading, wherever its blocks are cut."""

import re

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import bayeslin as bl
from bayeslin._io import blocks

FIRST = "when,x,y\nJan,1,1.5\nFeb,2,2\nMar,3,3.5\nApr,4,4\n"
SUMS = "A,10,30\nB,20,55\n"
CARS = "18.5,8,ford\n24,4,toyota\n15,8,buick\n31.5,4,honda\n"


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", ["%m/%d/%Y %H:%M:%S", "%d.%m.%Y %H:%M"])
def test_dates_that_read_alike_do_not_fix_the_order(write, form):
    def log(days):
        times = pd.date_range("2024-01-01", periods=288 * days, freq="5min", unit="us")
        return times, write("t,y\n" + "".join(f"{t:{form}},1\n" for t in times))

    with pytest.raises(ValueError, match=r"line 290, is ambiguous.*--date-order"):
        bl.read_table(log(3)[1])
    times, path = log(13)
    assert bl.read_table(path)["t"].tolist() == times.tolist()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("separator", "cell"), [(";", "1.234"), ("\t", "1,234")])
def test_whole_numbers_do_not_fix_the_decimal_mark(write, separator, cell):
    whole = "7|1\n" * 3000
    with pytest.raises(ValueError, match=r"line 3002, is ambiguous.*--decimal"):
        bl.read_table(write(f"x|y\n{whole}{cell}|1\n{whole}".replace("|", separator)))


CELLS = [
    ["7", "", "1.234", "1,234", "1,5", "2.5", "1.234,5"],
    ["2024-01-03", "", "01/01/2024", "01/03/2024", "13/01/2024", "01/13/2024"],
]


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
@given(st.sampled_from(CELLS).flatmap(lambda c: st.lists(st.sampled_from(c), max_size=4)))
@pytest.mark.slow
def test_a_file_in_blocks_is_read_as_it_is_whole_or_refused(tmp_path_factory, runs):
    path = tmp_path_factory.getbasetemp() / "runs.csv"
    path.write_text("v;g\n;a\n" + "".join(f"{cell};a\n" * 500 for cell in runs))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_SIZE", 1400)
        try:
            in_blocks = bl.read_table(path)
        except ValueError as error:
            assert re.search(r"line \d", str(error))  # noqa: PT017
            return
    assert_frame_equal(in_blocks, bl.read_table(path), check_dtype=False)


@pytest.mark.usefixtures("small_blocks")
def test_late_cells_are_remarked_on_as_early_ones_are(write):
    with pytest.raises(ValueError, match=r"'NA'.*line 3002"):
        bl.read_table(write("g,y\n" + "EU,1\n" * 3000 + "NA,2\n"))
    with pytest.warns(bl.DataWarning, match="two-digit"):
        bl.read_table(write("d,y\n" + "31/01/1999,1\n" * 3000 + "31/01/01,2\n"))


@pytest.mark.usefixtures("small_blocks")
def test_totals_are_found_in_every_block(write):
    path = write("g,y\n" + ("a,1\n" * 3000 + "Subtotal,3000\n") * 2 + "a,1\n" * 3000)
    with pytest.raises(ValueError, match="Line 3002 looks like a totals row"):
        bl.read_table(path)
    with pytest.warns(bl.DataWarning, match="line 3002.*line 6003"):
        assert bl.read_table(path, totals="drop")["y"].sum() == 9000


@pytest.mark.parametrize(
    "below",
    [
        "\nAnnual sums\nwhen,x,y\n",
        ",,\nAnnual sums,,\nwhen,x,y\n",
        "\nAnnual sums, in tonnes, 2020\nWhen, X, Y\n",
        "\n,Annual sums,\nwhen,x,y\n",
        "\nAnnual sums\nyear,sum of x,sum of y\n",
        "\nAnnual sums\n",
        "\nwhen,x,y\n",
    ],
)
def test_a_second_table_is_refused_with_the_lines_to_skip(write, below):
    path = write(FIRST + below + SUMS)
    end = path.read_text().count("\n")
    with pytest.raises(ValueError, match=rf"second table.*line 7.*--skip-lines 7-{end} "):
        bl.fit("y ~ x", path)
    assert bl.read_table(path, skip_lines=range(7, end + 1))["y"].tolist() == [1.5, 2, 3.5, 4]


def test_a_second_table_is_found_across_a_cut(write, monkeypatch):
    path = write(FIRST + "\nAnnual sums\nwhen,x,y\n" + SUMS)
    for size in range(1, 70, 3):
        monkeypatch.setattr(blocks, "BLOCK_SIZE", size)
        with pytest.raises(ValueError, match="--skip-lines 7-10 "):
            bl.read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        "x, y\n1, 2\nx, y\n3, 5\n",
        "x,y\n1,2\n x , Y \n3,5\n",
        "x ;y \n1;2\nx ;y \n3;5\n",
        "\ufeffx,y\n1,2\n\ufeffx,y\n3,5\n",
        "# Logger\nx,y\n1,2\n# Logger\nx,y\n3,5\n",
    ],
)
def test_joined_files_lose_their_repeated_headers(write, text):
    with pytest.warns(bl.DataWarning, match="skipped"):
        assert bl.read_table(write(text)).to_dict("list") == {"x": [1, 3], "y": [2, 5]}


@pytest.mark.filterwarnings("ignore:.*skipped as not data")
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("top", ["", "\ufeff", "\n", "# Cars of the year 1970\n# mpg first\n"])
@pytest.mark.parametrize("makes", [True, False])
def test_a_file_with_no_header_needs_the_option(write, separator, top, makes):
    rows = CARS if makes else re.sub(",[a-z]+", "", CARS)
    path = write(top.replace("first", "comes first of all") + rows.replace(",", separator))
    with pytest.raises(ValueError, match=r"no header.*--header-line 0"):
        bl.read_table(path)
    table = bl.read_table(path, header_line=0)
    assert list(table) == ["column_1", "column_2", "column_3"][: 2 + makes]
    assert table["column_1"].tolist() == [18.5, 24, 15, 31.5]


@pytest.mark.parametrize(
    "text",
    [
        "ford,?,8\nvw,24,4\nfiat,30,4\n",
        "2024-01-31,north,1\n2024-02-01,south,2\n",
        "Bo,1990,2015\nAl,1985,2011\nCy,1970,1999\n",
        "a,n.d.,1\na,2,3\nb,3,4\na,5,6\na,7,8\n",
    ],
)
def test_a_first_row_like_the_others_is_no_header(write, text):
    with pytest.raises(ValueError, match="no header"):
        bl.read_table(write(text))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    book = openpyxl.Workbook()
    for sheet, y in [(book.active, 1), (book.create_sheet("runs"), 2)]:
        sheet.append(["x", "y"])
        sheet.append([0, y])
    book.active = 1
    book["Sheet"].sheet_state = state
    book.save(path := tmp_path / "book.xlsx")
    assert bl.read_table(path)["y"].tolist() == [2]
    assert bl.read_table(path, sheet="Sheet")["y"].tolist() == [1]
    book["runs"].delete_rows(1, 2)
    book.save(path)
    with pytest.raises(ValueError, match=r"visible sheet is empty.*--sheet Sheet"):
        bl.read_table(path)


def test_only_the_first_pass_warns(write, monkeypatch):
    monkeypatch.setattr("bayeslin._sufficient.tables._KEPT_CELLS", 1)
    with pytest.warns(bl.DataWarning, match="Survey") as caught:
        bl.fit("y ~ x", write("Survey\n" + FIRST))
    assert len(caught) == 1
