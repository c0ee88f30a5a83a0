"""A column is read by one rule in all the files of a fit, and in those that it later reads."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin._io.rules import rules_from_json

FLAT = {"prior": bl.Flat(), "sigma": bl.Jeffreys()}


@pytest.fixture
def files(write):
    """Write one tab-separated file for each list of cells, and return their pattern."""

    def files(*columns):
        for k, cells in enumerate(columns):
            path = write(
                "v\ty\n" + "".join(f"{c}\t{i * i}\n" for i, c in enumerate(cells)), f"{k}.tsv"
            )
        return path.with_name("*.tsv")

    return files


@pytest.fixture
def reopened(tmp_path):
    def reopened(fit):
        fit.save(tmp_path / "fit.nc")
        return bl.load(tmp_path / "fit.nc")

    return reopened


ACROSS = {
    "dates": (["02/03/2021"], ["25/03/2021"], pd.to_datetime(["2021-03-02", "2021-03-25"])),
    "thousands commas": (["2,500"], ["1,250.5"], [2500, 1250.5]),
    "None as a label": (["None"], ["Mild"], ["None", "Mild"]),
    "each file unambiguous": (["1,5"], ["2.5"], [1.5, 2.5]),
    "a currency sign left off": (["$3"], ["4"], [3, 4]),
}


@pytest.mark.filterwarnings("ignore:.*without the")
@pytest.mark.parametrize(("first", "second", "values"), ACROSS.values(), ids=ACROSS)
@pytest.mark.parametrize("step", [1, -1])
def test_another_file_settles_what_one_leaves_open(files, first, second, values, step):
    assert bl.read_table(files(*[first, second][::step]))["v"].tolist() == list(values)[::step]


CONFLICTS = {
    "NA": ([["NA"], ["EU"]], "may be a label"),
    "units": ([["5 kg"], ["500 g"]], "'k?g' here"),
    "percent": ([["5%"], ["0.05"]], "'%'"),
    "zones": ([["2024-01-01 10:00Z"], ["2024-01-01 11:00"]], "time zone"),
    "orders": ([["13/01/2024"], ["01/13/2024"], ["01/02/2024"]], "--date-order"),
}


@pytest.mark.filterwarnings("ignore:.*without the")
@pytest.mark.parametrize(("columns", "said"), CONFLICTS.values(), ids=CONFLICTS)
def test_files_at_odds_are_refused_in_any_order(files, columns, said):
    for order in itertools.permutations(columns):
        with pytest.raises(ValueError, match=said):
            bl.read_table(files(*order))


def test_a_decimal_point_is_not_assumed_against_a_later_file(files):
    pattern = files(["2.500", "3.250"], ["1.000,5", "750"])
    with pytest.raises(ValueError, match=r"0\.tsv: '2\.500'.*--decimal"):
        bl.fit("y ~ v", pattern)
    assert bl.read_table(pattern, decimal=",")["v"].tolist() == [2500, 3250, 1000.5, 750]


LATER = {
    "decimal mark": (["0,5", "2.000", "30"], {}, "1.250", 1250),
    "stated decimal mark": (["1.000", "2.000", "30"], {"decimal": ","}, "1.250", 1250),
    "the later file's own mark": (["0,5", "2.000", "30"], {}, "12.5", 12.5),
    "date order": (["1/13/2020", "1/1/2020", "9/9/2020"], {}, "03/04/2020", "2020-03-04"),
    "century": (["1/13/55", "1/1/60", "9/9/70"], {"first_year": 1900}, "1/13/30", "1930-01-13"),
    "missing mark": (["1", "2", "4", "-99"], {"missing_marks": ["-99"]}, "-99", np.nan),
    "padded labels": (["01", "ref", "ref", "x"], {}, "01", "01"),
    "NA as a label": (["NA", "EU", "EU"], {"labels": ["v"]}, "NA", "NA"),
}


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
@pytest.mark.parametrize(("cells", "options", "cell", "value"), LATER.values(), ids=LATER)
def test_a_saved_fit_reads_later_files_as_its_own(
    files, write, reopened, cells, options, cell, value
):
    path = files(cells * 2)
    fit = reopened(bl.fit("y ~ v", bl.read_table(path, **options) if options else path, **FLAT))
    later, table = write(f"v\ty\n{cell}\t3\n", "later.txt"), {"v": [value], "y": [3]}
    np.testing.assert_equal(fit.predict(later).to_numpy(), fit.predict(table).to_numpy())
    updated = reopened(fit.update(later))
    np.testing.assert_equal(updated.coef.to_numpy(), fit.update(table).coef.to_numpy())
    np.testing.assert_equal(updated.predict(later).to_numpy(), updated.predict(table).to_numpy())


def test_a_fit_to_a_table_reads_its_labels_from_a_file(write):
    table = pd.DataFrame({"g": ["07", "1.10", "1.1", "NA"] * 3, "y": np.arange(12.0) ** 2})
    fit, path = bl.fit("y ~ C(g)", table), write(table.to_csv(index=False))
    assert fit.score(path).equals(fit.score(table))
    assert fit.update(path).coef.equals(fit.update(table).coef)
    assert fit.means("g", path).equals(fit.means("g", table))


def test_percent_is_not_mixed_with_bare_numbers(write):
    fit = bl.fit("y ~ v", {"v": [0.1, 0.2, 0.4, 0.5], "y": [1, 3, 4, 7]})
    with pytest.raises(ValueError, match="'%' here"):
        fit.predict(write("v\n30%\n"))


@pytest.mark.parametrize("spellings", [("2.1", "2.10"), ("7", "007")])
def test_levels_that_are_one_number_are_refused(files, spellings):
    path = files([spellings[0], "3"] * 2, [spellings[1], "3.0"] * 2)
    for formula in ("y ~ C(v)", "y ~ (1 | v)"):
        with pytest.raises(ValueError, match=r"two levels.*--labels v"):
            bl.fit(formula, path)
    assert len(bl.fit("y ~ v", path).coef) == 2
    assert len(bl.fit("y ~ 0 + C(v)", bl.read_table(path, labels=["v"])).coef) == 4


@pytest.mark.parametrize(
    ("formula", "text", "missing"),
    [
        ("y ~ x", 'x\n""\n1\n""\n', [1, 0, 1]),
        ("y ~ x", "x\n1\n\n2\n\n\n", [0, 1, 0]),
        ("y ~ x + z", "x,z\n1,1\n,\n\n2,2\n,\n", [0, 1, 0]),
    ],
)
def test_predictions_line_up_with_the_rows_of_the_file(write, formula, text, missing):
    fit = bl.fit(formula, {"x": [0, 1, 2, 3, 4], "z": [1, 0, 3, 2, 2], "y": [1, 3, 2, 5, 4]})
    assert fit.predict(write(text))["mean"].isna().tolist() == missing


@pytest.mark.parametrize("text", ["[]", '{"v": {"kind": "x"}}', '{"v": {"other": 1}}', "{"])
def test_damaged_rules_are_refused(text):
    with pytest.raises(ValueError, match=r"damaged|Expecting"):
        rules_from_json(text)
