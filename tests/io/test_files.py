"""Files as people save them give the clean file's table, or an error that names the way out."""

import datetime
import gzip
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayeslin import DataWarning
from bayeslin._io import parquet
from bayeslin._io.files import read_table
from bayeslin._io.options import Reading
from bayeslin._io.reader import Reader


def read_header(path, **options):
    return Reader([path], Reading(**options), {}).header(path)[0]


def read_chunks(path, columns=None):
    return Reader([path], Reading(), {}).chunks(path, columns)


CLEAN = pd.DataFrame(
    {"site": ["Côte, est", "b", "c", "b"], "n": [1200, 15, -3, 7], "y": [1234.5, -0.25, 2.0, 0.125]}
)
CSV = 'site,n,y\n"Côte, est",1200,1234.5\nb,15,-0.25\nc,-3,2\nb,7,0.125\n'
SEMI = "site;n;y\nCôte, est;1200;1234,5\nb;15;-0,25\nc;-3;2\nb;7;0,125\n"
SPACED = 'site  n y\n"Côte, est" 1200 1234.5\n  b\t15   -.25 \nc -3 2\nb 7 .125\n'


@pytest.fixture
def column(write):
    """Read one column of cells from a tab-separated file."""

    def column(*cells, **options):
        text = "i\tv\n" + "".join(f"{7 * i % 5}\t{cell}\n" for i, cell in enumerate(cells))
        return read_table(write(text), **options)["v"]

    return column


SAME = {
    "plain": CSV,
    "bom": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.strip(),
    "blank rows": "\n" + CSV.replace("\nc", "\n\n  \n,,\nc") + ",,\n\n",
    "trailing separators": CSV.replace("\n", ",,\n"),
    "trailing on rows only": CSV.replace("\n", ",\n").replace("y,", "y"),
    "trailing on header only": CSV.replace("y\n", "y,\n"),
    "padded": CSV.replace("site,n,y", ' site , "n",y\u00a0').replace(",15,", ", 15 ,"),
    "decomposed accent": CSV.replace("ô", "o\u0302"),
    "thousands commas": CSV.replace("1200,1234.5", '"1,200","1,234.5"'),
    "other minus signs": CSV.replace("-0.25", "(0.25)").replace("-3", "−3"),
    "decimal commas": SEMI,
    "thousands points": SEMI.replace("1200;1234,5", "1.200;1.234,5"),
    "thousands spaces": SEMI.replace("1200;1234,5", "1 200;1\u202f234,5"),
    "tabs": SEMI.replace(";", "\t"),
    "bars": SEMI.replace(";", "|"),
    "spaces": SPACED,
    "header as a comment": "# " + SPACED,
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_spellings_give_the_clean_table(write, text):
    assert_frame_equal(read_table(write(text)), CLEAN)
    assert read_header(write(text)) == ("site", "n", "y")


SKIPPED = {
    "title": ("Survey of sites, spring\n\n" + CSV, "line 1 .*Survey"),
    "padded title": ("Survey;;\n;;\n" + SEMI, "line 1"),
    "title over spaces": ("# Site survey\n" + SPACED, "line 1"),
    "details": ("Operator,Bo\nDate,2020-01-01\nGain,2\n" + CSV, "line 1.*line 2.*line 3"),
    "declared separator": ("sep=;\n" + SEMI, "line 1"),
    "group names": (",Measured,\n" + CSV, "line 1"),
    "units": (CSV.replace("y\n", "y\n,count,kg\n"), "line 2 .*kg"),
    "footer": (CSV + "\nSource: field notes, 2020\nPrinted today,,\n", "line 7.*line 8"),
    "comment": (CSV.replace("\nc", "\n# second day\nc"), "line 4"),
    "repeated header": (CSV.replace("\nc", "\nsite,n,y\nc"), "line 4"),
}


@pytest.mark.parametrize(("text", "said"), SKIPPED.values(), ids=SKIPPED)
def test_skipped_lines_are_named(write, text, said):
    with pytest.warns(DataWarning, match=said) as caught:
        assert_frame_equal(read_table(write(text)), CLEAN)
    assert caught[0].filename == __file__


REFUSED = {
    "typo": (CSV.replace(",15,", ",1O,"), r"'1O' in column 'n', line 3"),
    "typo in the first row": (CSV.replace("1200", "x"), r"'x' in column 'n', line 2"),
    "line after a two-line cell": ('a,b\n"x\ny",1\nz,2\nz,oops\nz,3\n', "'oops'.*line 5"),
    "mixed marks": ("a;b\n1;1,5\n2;2.25\n3;3,5\n", "'2.25'.*--decimal"),
    "long row": (CSV.replace(",15,", ",1,500,"), "Line 3.* 4 cells.*--skip-lines 3"),
    "short row": (CSV.replace(",15,", ","), "Line 3.* 2 cells"),
    "cut-off last row": (CSV + "d,4", "Line 6.* 2 cells"),
    "decimal commas among commas": ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "Line 2.* 3 cells"),
    "open quote": ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "Line 3 has a quote"),
    "commented-out row": (CSV.replace("\nc", "\n#c"), "line 4 .*--skip-lines 4 .*--labels site"),
    "commented-out last row": (CSV + "// d,4,5\n", "line 6 .*--skip-lines 6"),
    "remark on the last row": (CSV + "St Ives,4,5,wet\n", "Line 6.* 4 cells"),
    "short last row": (CSV + "St Ives,4\n", "Line 6.* 2 cells"),
    "short row among numbered ids": ("id,x,y\n#1,1,2\n#2,3\n#3,5,6\n#4,7,7\n", "Line 3.* 2 cells"),
    "note as wide as a row": ("g,y\na,1\nb,2\nSource: census, 2020\n", "line 4 .*--skip-lines"),
    "unnamed last column": ("x;y\n0.5;2;7\n1.5;3;8\n2.5;1;9\n", "Line 2.* 3 cells"),
    "no header": ("1,2\n3,4\n5,7\n", "not column names"),
    "no rows": ("a,b\n", "no rows"),
    "empty": ("", "empty"),
    "repeated names": ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
}


@pytest.mark.parametrize(("text", "said"), REFUSED.values(), ids=REFUSED)
def test_faults_are_errors_that_say_where(write, text, said):
    with pytest.raises(ValueError, match=f"table.csv: .*{said}"):
        read_table(write(text))


@pytest.mark.parametrize(
    "last", ["Total,1219,1236.375", "Mean,304.75,309.1", ",1219,", "all,1219,1236.375"]
)
def test_a_totals_row_needs_a_decision(write, last):
    path = write(f"{CSV}{last}\n")
    with pytest.raises(ValueError, match=r"Line 6 .*--totals drop"):
        read_table(path)
    with pytest.warns(DataWarning, match="line 6"):
        assert_frame_equal(read_table(path, totals="drop"), CLEAN)
    assert len(read_table(path, totals="keep")) == 5


@pytest.mark.parametrize("label", ["{} Total", "Total {}", "Subtotal: {}", "{} Average", "Sum", ""])
def test_subtotal_rows_need_a_decision(write, label):
    rows = (
        f"{g},1,{k}\n{g},2,5\n{g},4,1\n{label.format(g)},7,{k + 6}\n" for k, g in enumerate("AB")
    )
    path = write("g,x,y\n" + "".join(rows))
    with pytest.raises(ValueError, match=r"Line 5 .*--totals drop"):
        read_table(path)
    with pytest.warns(DataWarning, match="line 5.*line 9"):
        assert read_table(path, totals="drop")["x"].tolist() == [1, 2, 4] * 2


def test_labels_may_begin_like_comments(write):
    assert len(read_table(write("id,y\n#1,4\n#2,6\nref,3\n"))) == 3
    assert len(read_table(write("id,y\n#N/A,4\na,6\nb,3\n"))) == 3
    assert len(read_table(write("id,y\n#1,4\na,6\nb,3\n"), labels=["id"])) == 3


def test_chance_sums_and_categories_are_not_totals(write):
    assert len(read_table(write("x,y\n1,2\n2,4\n3,6\n"))) == 3
    assert len(read_table(write("g,y\nGood,1\nAverage,5\nPoor,2\nGood,3\nAverage,4\n"))) == 5


def test_a_category_may_be_called_total(write):
    assert len(read_table(write("g,y\n" + "Protein,1\nTotal Protein,5\nFat,3\n" * 3))) == 9


def test_last_rows_with_missing_values_are_not_a_footer(write):
    assert len(read_table(write("g,y\nNew York,1\nRome,2\nOslo,\nNew York,\n"))) == 4


def test_ambiguous_marks_need_an_option(column, write):
    with pytest.raises(ValueError, match=r"'1,234'.*line 3.*--decimal"):
        column("5", "1,234")
    assert column("5", "1,234", decimal=",").tolist() == [5, 1.234]
    assert column("5", "1,234", decimal=".").tolist() == [5, 1234]
    assert column("5", "1.234").tolist() == [5, 1.234]
    with pytest.raises(ValueError, match=r"'1\.234'.*ambiguous"):
        read_table(write("a;b\n1;1.234\n2;5\n"))
    assert read_table(write("a;b\n0,5;1.234\n2;5\n"), columns=["b"])["b"].tolist() == [1234, 5]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"),
        *("%d-%b-%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%SZ"),
    ],
)
def test_date_spellings(column, form):
    hour, zone = 15 if ":" in form else 0, datetime.UTC if "Z" in form else None
    dates = [pd.Timestamp(2020, 4, 3, hour, tz=zone), pd.Timestamp(2021, 1, 31, tz=zone)]
    read = column(*(date.strftime(form) for date in dates), "n/a")
    assert read.tolist() == [*dates, pd.NaT]


def test_dates_that_need_care(column):
    with pytest.raises(ValueError, match=r"'03/04/2020'.*--date-order dmy"):
        column("01/01/2020", "03/04/2020")
    assert column("03/04/2020", date_order="mdy")[0] == pd.Timestamp("2020-03-04")
    assert column("2020-01-01T03:00+02:00")[0] == pd.Timestamp("2020-01-01 01:00Z")
    assert column("2020-03", "Apr 2020").dt.month.tolist() == [3, 4]
    with pytest.raises(ValueError, match=r"'2020-02-30'.*line 3"):
        column("2020-01-01", "2020-02-30")
    with pytest.warns(DataWarning, match="two-digit"):
        assert column("31/01/99")[0] == pd.Timestamp("1999-01-31")


@pytest.mark.parametrize(
    "time",
    [
        *("10:00:00 GMT+0200", "10:00 UTC+2", "10:00 UTC+02:00", "10:00 (GMT +2)", "10:00+02"),
        *("03:00 GMT-5", "13:30 utc+5:30", "13:30 GMT+530", "3:00 AM UTC−05", "8:00 p.m. +1200"),
        *("08:00:00.000Z", "08:00 GMT", "10:00:00 +0200 CEST", "10:00:00 GMT+0200 (Athens time)"),
    ],
)
def test_a_zone_is_hours_ahead_of_greenwich(column, time):
    read = column(f"2024-01-31 {time}", f"Wed Jan 31 2024 {time}")
    assert read.tolist() == [pd.Timestamp("2024-01-31 08:00Z")] * 2


@pytest.mark.parametrize("time", ["10:00 CST", "10:00 Etc/GMT+2", "13:00 AM", "25:00", "10:00Z"])
def test_an_ambiguous_time_is_refused(column, time):
    with pytest.raises(ValueError, match=r"line 3, is not a date.*zone"):
        column("2024-01-31 12:00 AM", f"2024-01-31 {time}", "2024-01-31 11:00")


def test_a_point_that_may_mark_thousands_is_refused(column, tmp_path):
    assert column("1.200", "9.000").tolist() == [1.2, 9]
    assert column("1.234", "980").tolist() == [1.234, 980]
    with pytest.raises(ValueError, match=r"'1\.200'.*--decimal"):
        column("1.200", "980")
    pd.DataFrame({"text": ["1.234", "980"], "x": [1.234, 5]}).to_excel(path := tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match=r"'1\.234' in column 'text'.*--decimal"):
        read_table(path)
    assert read_table(path, decimal=",").to_numpy().tolist() == [[1234, 1.234], [980, 5]]


def test_missing_values_among_numbers(column):
    read = column("1", "?", "n/a", "***", "NA", "-", ".", "None", "#DIV/0!", "", "2.5")
    assert read.dropna().to_dict() == {0: 1, 10: 2.5}
    assert column("1", "-999", missing_marks=[-999]).isna().tolist() == [False, True]


def test_a_mark_is_found_however_the_number_is_spelt(column):
    assert column("1.5", "-999.0", "-999.00", missing_marks=[-999]).count() == 1


def test_a_bare_na_among_quoted_labels_is_missing(write):
    text = '"state","y"\n"CA",1\nNA,2\n"NY",5\n'
    assert read_table(write(text))["state"].isna().tolist() == [False, True, False]
    with pytest.raises(ValueError, match="may be a label"):
        read_table(write(text + '"NA",4\n'))


def test_two_digit_years_are_not_guessed(column):
    with pytest.raises(ValueError, match=r"ambiguous.*--date-order dmy.*--date-order ymd"):
        column("19-06-03", "19-06-04")
    with pytest.warns(DataWarning, match="two-digit"):
        assert column("19-06-03", date_order="ymd")[0] == pd.Timestamp("2019-06-03")
    with pytest.raises(ValueError, match=r"'7/14/61'.*line 3.*century.*--first-year"):
        column("7/14/71", "7/14/61")
    read = column("7/14/71", "7/14/61", "2/29/04", "7/14/2061", first_year=1930)
    assert read.dt.year.tolist() == [1971, 1961, 2004, 2061]


def test_durations(column):
    read = column("7:30:00", "1 day, 4:00:00", "2 days 00:00:00", "36:00:00", "-1 days +23:00:00")
    assert (read / pd.Timedelta(hours=1)).tolist() == [7.5, 28, 48, 36, -1]


def test_missing_values_among_labels(column):
    assert column("male", "NA", "None", "-", "?").isna().tolist() == [0, 1, 0, 0, 1]
    assert column("Li", "Na", "Nan").tolist() == ["Li", "Na", "Nan"]
    for cells in [("EU", "NA", "APAC"), ("wild", "null"), ("**", "***", "good")]:
        with pytest.raises(
            ValueError, match=r"line 3, may be a label.*--labels v.*--missing-marks"
        ):
            column(*cells)
        assert column(*cells, labels=["v"]).tolist() == list(cells)
    assert column("EU", "NA", missing_marks=["NA"]).isna().tolist() == [False, True]
    assert column("007", "NA", "3+", labels=["v"]).tolist() == ["007", "NA", "3+"]


@pytest.mark.parametrize(
    "cells",
    [
        ("<0.5", "<0.5", "<1", "2"),
        ("3 kg", "500 g"),
        ("none", "1", "2"),
        ("5k", "7k", "900"),
        ("ND", "ND", "ND", "1.5", "2.5"),
    ],
)
def test_nearly_numbers_never_become_categories(column, cells):
    with pytest.raises(ValueError, match="is not a number"):
        column(*cells)


def test_units_truth_values_and_codes(column):
    with pytest.warns(DataWarning, match="without the '%'"):
        assert column("12.5%", "-3 %").tolist() == [12.5, -3]
    assert column("1,5e+16", "2,5e+16").tolist() == [1.5e16, 2.5e16]
    assert column("TRUE", "false").tolist() == [True, False]
    assert column("1st", "2nd", "A1").tolist() == ["1st", "2nd", "A1"]


def test_only_chosen_columns_must_be_sound(write):
    path = write("when,a,b,c,c\n03/04/2020,1,2,0,0\n05/04/2020,x,3,0,0\n06/04/2020,4,7,0,0\n")
    assert read_table(path, columns=["b"]).to_dict("list") == {"b": [2, 3, 7]}
    with pytest.raises(ValueError, match="Did you mean 'when'"):
        read_table(path, columns=["Whn"])


@pytest.mark.parametrize(
    "text", ['"","x","y"\n"1",5,6\n"2",7,9\n', '"x" "y"\n"1" 5 6\n"2" 7 9\n', ",x,y\n1,5,6\n2,7,9"]
)
def test_row_names_become_the_index(write, text):
    assert_frame_equal(read_table(write(text)), pd.DataFrame({"x": [5, 7], "y": [6, 9]}, [1, 2]))


def test_awkward_headers(write):
    assert read_table(write("body mass\n1,5\n2,25\n")).to_dict("list") == {"body mass": [1.5, 2.25]}
    assert read_header(write("land,2019,2020\na,1,2\nb,3,5\nc,4,4\n")) == ("land", "2019", "2020")
    assert read_table(write('x,"mass\n(g)"\n1,2\n')).to_dict("list") == {"x": [1], "mass (g)": [2]}
    table = read_table(write("a:b\n1:2\n9:9\n3:4\n5:x\n"), separator=":", skip_lines=[3, 5])
    assert table.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert read_header(write("note\n400,500\n1,2\n"), header_line=2) == ("400", "500")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings_are_named_not_guessed(write, encoding):
    path = write(CSV, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path)
    assert_frame_equal(read_table(path, encoding=encoding), CLEAN)


def test_compressed_and_oddly_named_files(tmp_path):
    path = tmp_path / "k[1].csv.gz"
    path.write_bytes(gzip.compress(CSV.encode()))
    assert_frame_equal(read_table(path), CLEAN)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(write, name):
    with pytest.raises(ValueError, match=name):
        read_table(write(CSV, name))


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "See the next sheet."
    sheet = book.create_sheet("runs")
    rows = [["Runs"], [], ["day", "x", "ok"], [datetime.date(2020, 4, 3), 1.234, True]]
    for i, row in enumerate([*rows, [datetime.date(2020, 4, 5), "2", False]], start=2):
        for k, cell in enumerate(row, start=3):
            sheet.cell(i, k, cell)
    book.save(path := tmp_path / "book.xlsx")
    days = pd.to_datetime(["2020-04-03", "2020-04-05"]).as_unit("us")
    expected = pd.DataFrame({"day": days, "x": [1.234, 2], "ok": [True, False]})
    with pytest.warns(DataWarning, match="line 2"), pytest.warns(DataWarning, match="first sheet"):
        assert_frame_equal(read_table(path), expected)
    assert_frame_equal(read_table(path, sheet=2, header_line=4, decimal=","), expected)
    with pytest.raises(ValueError, match=r"no sheet 'rums'.*'runs'"):
        read_table(path, sheet="rums")


def test_merged_cells_fill_their_rows_and_times_are_durations(tmp_path):
    book = openpyxl.Workbook()
    rows = [["pen", "took"], ["a", datetime.time(6)], [None, datetime.timedelta(hours=30)]]
    for i, row in enumerate([*rows, ["b", datetime.time(12)]], start=2):
        for k, cell in enumerate(row, start=2):
            book.active.cell(i, k, cell)
    for merged in ("B3:B4", "B5:B6", "C5:C6"):
        book.active.merge_cells(merged)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table["pen"].tolist() == ["a", "a", "b"]
    assert (table["took"] / pd.Timedelta(hours=1)).tolist() == [6, 30, 12]


def test_sheets_with_the_same_columns_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        CLEAN[:2].to_excel(book, sheet_name="2023", index=False)
        CLEAN.rename(columns=str.upper).to_excel(book, sheet_name="2024", startrow=2, index=False)
    with pytest.raises(ValueError, match="--sheet 2024"):
        read_table(path)
    assert len(read_table(path, sheet="2024")) == 4


def test_parquet_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_CHUNK_CELLS", 1)
    stored = {"x": np.arange(2500), "cost": Decimal("1.5"), "day": datetime.date(2020, 1, 2)}
    pd.DataFrame(stored, index=np.arange(2500) % 7).to_parquet(path := tmp_path / "t.parquet")
    assert read_header(path) == ("x", "cost", "day")
    assert [len(chunk) for chunk in read_chunks(path, columns=["x"])] == [1000, 1000, 500]
    table = read_table(path)
    assert table.index.tolist() == table["x"].tolist() == list(range(2500))
    assert [dtype.kind for dtype in table.dtypes] == ["i", "f", "M"]


@pytest.mark.usefixtures("small_blocks")
def test_later_chunks_settle_what_the_first_leaves_open(write):
    text = "day,g,x\n" + "03/04/2020,,1\n" * 900 + '13/04/2020,"a\nb",1.5\n' * 900 + "The end\n"
    with pytest.warns(DataWarning, match="line 2702"):
        chunks = list(read_chunks(write(text)))
    table = pd.concat(chunks)
    assert len(chunks) > 3
    assert table.index.tolist() == list(range(1800))
    assert (table["day"].dt.month == 4).all()
    assert table["g"].value_counts().to_dict() == {"a\nb": 900}
    assert table["x"].sum() == 2250


@pytest.mark.usefixtures("small_blocks")
def test_a_late_typo_keeps_its_line(write):
    with pytest.raises(ValueError, match=r"'2\.\.5' in column 'y', line 3003"):
        read_table(write("x,y\n" + "1,2\n" * 1500 + "\n" + "1,2\n" * 1500 + "1,2..5\n1,2\n"))


@pytest.mark.filterwarnings("ignore::bayeslin.DataWarning")
def test_reference_files_have_their_columns_and_rows(reference):
    for name, case in json.loads((reference / "files" / "expected.json").read_bytes()).items():
        table = read_table(
            reference / "files" / name, encoding=case["read"].get("encoding", "utf8")
        )
        assert list(table) == [column for column in case["columns"] if column]
        assert len(table) == case["rows"]["n_data"]


@pytest.mark.parametrize("other", ["east", "East.", "Ｅａｓｔ", "Ea st", "East\0"])
def test_a_label_typed_in_two_ways_is_reported_and_kept(column, other):
    cells = ["East", "West", "East", other]
    with pytest.warns(DataWarning, match=r"'East' \(line 2 .* and '.*' \(line 5 "):
        assert column(*cells).tolist() == cells
    assert column(*cells, labels=["v"]).tolist() == cells


def test_full_width_digits_are_numbers(column):
    assert column("－６．５", "１２", "3").tolist() == [-6.5, 12, 3]
    assert column("第１", "第２").tolist() == ["第１", "第２"]
