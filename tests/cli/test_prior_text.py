from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin.cli._prior_text import parse_likelihood, parse_prior, parse_priors, parse_sigma


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flat", bl.Flat()),
        (" Jeffreys() ", bl.Jeffreys()),
        ("normal(-1,1e-3)", bl.Normal(-1, 0.001)),
        ("Normal(loc=0, scale=[1, 2])", bl.Normal(0, [1, 2])),
        ("normal(0, half-cauchy(2))", bl.Normal(0, bl.HalfCauchy(2))),
        ("ridge(2)", bl.Ridge(2)),
        ("student_t(3, 0, 2.5)", bl.StudentT(3, 0, 2.5)),
        ("InverseGammaOnVariance(2, 1)", bl.InverseGammaOnVariance(2, 1)),
    ],
)
def test_spellings(text, expected):
    assert parse_prior(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("norml(0,1)", "Did you mean 'normal'"),
        ("normal(0,-1)", "above 0"),
        ("normal(0,1e999)", "finite"),
        ("normal(0,1,2)", r"normal\(loc, scale\)"),
        ("ridge", r"ridge\(penalty, loc\)"),
        *[(t, "is not a prior") for t in ("", "3", "normal(0,", "normal(0,9**9)", "ridge('1')")],
        ("normal(scale=1, scale=2)", "is not a prior"),
        ("(" * 5000, "is not a prior"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_prior(text)


def test_nothing_is_evaluated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in ("open('made', 'w')", "normal(0, open('made', 'w').write('1'))"):
        with pytest.raises(ValueError, match="is not a prior"):
            parse_prior(text)
    assert not Path("made").exists()


@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_numbers_are_read_bit_for_bit(loc, scale):
    assert parse_prior(f"laplace({loc!r}, scale={scale!r})") == bl.Laplace(loc, scale)


def test_terms_and_priors_may_both_have_keywords():
    found = parse_priors(["poly(x, 2, raw=True) = normal(scale=2)", "g[T.a=b]=flat"])
    assert found == {"poly(x, 2, raw=True)": bl.Normal(0, 2), "g[T.a=b]": bl.Flat()}
    with pytest.raises(ValueError, match="names no term"):
        parse_priors(["flat", "x=ridge(1)"])
    with pytest.raises(ValueError, match="two priors"):
        parse_priors(["x=flat", "x=ridge(1)"])


def test_likelihoods():
    assert parse_likelihood("normal") == "gaussian"
    assert parse_likelihood("Negative-Binomial") == "negative_binomial"
    assert parse_likelihood("student-t(4)") == bl.StudentT(4)
    with pytest.raises(ValueError, match="Write 'binomial'"):
        parse_likelihood("logistic")


def test_sigma_is_a_number_a_column_or_a_prior_and_never_a_guess():
    columns = ("error (mm)", "flat", "1")
    texts = ("0.5", "+1", "error (mm)", "`flat`", "`1`", "flat()")
    assert [parse_sigma(t, columns) for t in texts] == [
        0.5,
        1,
        "error (mm)",
        "flat",
        "1",
        bl.Flat(),
    ]
    for text in ("flat", "1"):
        with pytest.raises(ValueError, match="two meanings"):
            parse_sigma(text, columns)
    with pytest.raises(ValueError, match="Did you mean 'jeffreys'"):
        parse_sigma("jefreys", columns)
