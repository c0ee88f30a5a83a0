import numpy as np
import pandas as pd
import pytest

from bayeslin import datasets


def test_penguins_match_the_published_table(reference):
    published = pd.read_csv(reference / "textbook" / "penguins.csv")
    pd.testing.assert_frame_equal(datasets.penguins(), published)


def test_sine_is_a_sine_with_the_stated_noise():
    data = datasets.sine(20_000, noise=0.2)
    assert data.x.between(0, 1).all()
    assert np.std(data.y - np.sin(2 * np.pi * data.x)) == pytest.approx(0.2, rel=0.02)


def test_one_seed_gives_nested_samples():
    assert datasets.sine(10).equals(datasets.sine(100).head(10))
    assert not datasets.sine(10).equals(datasets.sine(10, seed=1))


@pytest.mark.parametrize("bad", [{"n": 0}, {"n": 2.5}, {"noise": -1}, {"noise": np.nan}])
def test_sine_names_a_bad_argument(bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}`"):
        datasets.sine(**bad)
