import base64
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeslin.cli._output import rounded


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_is_whole_and_names_stay_text(shell, runs):
    name, label = '<b title="x">{{7*7}}', "<script>$x^$</script>"
    table = runs.assign(g=np.where(runs["g"] == "A", label, "+plain")).rename(columns={"x": name})
    table.loc[0, "y"] = np.nan
    table.to_csv("<i>.csv", index=False)
    flags = ("--prior", "normal(0,7)", "--report", "r.html")
    means = shell.means("fit", "<i>.csv", f"y ~ `{name}` + g", *flags)
    page = Page("r.html")
    assert not page.tags & {"script", "b", "i", "link"}
    assert {"Model", "Estimates", "Plots", "Checks", "Priors"} < set(page.texts)
    assert {"<i>.csv", "59", name, f"g[T.{label}]", "Normal(loc=0, scale=7)"} < set(page.texts)
    assert float(page.texts[page.texts.index(name) + 1]) == pytest.approx(means[name], rel=1e-3)
    assert any("Dropped 1 of 60" in text for text in page.texts)
    assert {"OK", "Look"} & set(page.texts)
    images = [link for link in page.links if not link.startswith("#")]
    assert len(images) == 4
    for image in images:
        assert base64.b64decode(image.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"


def test_group_effects_are_folded_away_and_weights_are_named(shell, runs):
    runs.assign(trust=2).to_csv("w.csv", index=False)
    shell("fit", "w.csv", "y ~ x + (1 | g)", "--weights", "trust", "--report", "r.html")
    shown, folded = Path("r.html").read_text("utf-8").split("<details>")
    assert "<dd>trust</dd>" in shown
    assert "sd(1|g)" in shown
    assert (shown.count("1|g["), folded.count("1|g[")) == (0, 5)


@given(st.floats(-1e15, 1e15), st.floats(1e-9, 10))
def test_rounding_is_small_beside_the_sd(mean, ratio):
    sd = abs(mean) * ratio
    shown = float(rounded(pd.DataFrame({"mean": [mean], "sd": [sd]})).loc[0, "mean"])
    assert abs(shown - mean) <= min(0.051 * sd, 5.1e-4 * abs(mean))
