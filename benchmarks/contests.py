"""Who competes on what, and the targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from benchmarks import problems

BEST_PEER = "the best peer"


@dataclass(frozen=True)
class Entry:
    """A contestant: a function in `contestants`, and its options."""

    label: str
    library: str
    function: str
    options: dict[str, Any] = field(default_factory=dict)
    peer: bool = True  # false for a line that is only shown for scale
    warm_cache: bool = False
    data: Callable[[], Any] | None = None  # in place of the contest's


class Target(NamedTuple):
    """A bound on a measure of ``ours``, over the same measure of ``against`` if there is one.

    `ess_per_second` must be at least the bound, and every other measure at most.
    """

    measure: str
    bound: float
    against: str | None = BEST_PEER
    ours: str = "bayeslin"
    enough: float = 0  # a time that meets the target whatever the peer's


@dataclass(frozen=True)
class Contest:
    title: str
    kind: str  # "sampling", "first", "time" or "growth"
    data: Callable[[], Any] | None
    entries: list[Entry]
    targets: list[Target] = field(default_factory=list)
    file: str | None = None  # what it needs from the reference folder


def _nuts(label: str, library: str, peer: bool = True, **options: Any) -> Entry:
    return Entry(label, library, f"with_{library}.nuts", options, peer)


def _sampling(title: str, data: Callable, *peers: Entry, file: str | None = None, lead: float = 1):
    entries = [_nuts("bayeslin", "bayeslin"), *peers]
    targets = [Target("ess_per_second", lead)]
    return Contest(f"NUTS, {title}", "sampling", data, entries, targets, file)


def _growth(title: str, shapes: list[tuple[int, int]]) -> Contest:
    entries = [
        Entry(
            f"{rows:,} × {columns:,}",
            "bayeslin",
            "with_bayeslin.stages",
            data=partial(problems.arrays, rows, columns, correlation=0.5),
        )
        for rows, columns in shapes
    ]
    return Contest(title, "growth", None, entries)


def _smooths(title: str, data: Callable, factor: float, *peers: Entry) -> Contest:
    entries = [Entry("bayeslin", "bayeslin", "with_bayeslin.default"), *peers]
    targets = [Target(measure, factor, enough=0.3) for measure in ("first", "loaded")]
    return Contest(f"Smooths, {title}", "time", data, entries, targets)


def _pair(function: str, **options: Any) -> list[Entry]:
    return [
        Entry(name, name, f"with_{name}.{function}", options)
        for name in ("bayeslin", "statsmodels")
    ]


# The same model as the NumPyro peer, without the work that keeps it from compiling again.
_USUAL = _nuts("NumPyro, usual MCMC driver", "numpyro", peer=False, usual_driver=True)
_LINEAR_PEERS = (
    _nuts("NumPyro, QR", "numpyro"),
    _nuts("Bambi, nutpie", "bambi"),
    _nuts("rstanarm, QR", "rstanarm"),
    # bayeslin's own method, written by hand: it shows how much of the gain is the method's.
    _nuts("NumPyro, QR and summed rows", "numpyro", peer=False, summed=True),
)
_OTHER_PEERS = (
    _nuts("NumPyro", "numpyro"),
    _nuts("Bambi, nutpie", "bambi", adaptation="diag"),
    _nuts("rstanarm", "rstanarm"),
    _USUAL,
)


def _noise(noise: str | None, label: str = "bayeslin") -> Entry:
    return Entry(label, "bayeslin", "with_bayeslin.default", {"noise": noise})


_GAM = Entry("gam, REML", "mgcv", "")
# The same bases as ours. Its default ones are smaller, but slower to set up.
_ALIKE = "y ~ " + " + ".join(f"s({x}, bs='cr', k={problems.KNOTS})" for x in "abcd")
_BAMS = [
    Entry(label, "mgcv", "", {"discrete": True, "threads": threads, **more})
    for label, threads, more in (
        ("bam, discrete", 1, {}),
        ("bam, discrete, our bases", 1, {"formula": _ALIKE}),
        ("bam, discrete, our bases, 2 threads", 2, {"formula": _ALIKE}),
    )
]
GROWTH = {
    "rows": [(10**k, 20) for k in range(3, 8)],
    "columns": [(10_000, columns) for columns in (10, 30, 100, 300, 1000)],
}

CONTESTS = {
    "kidiq": _sampling("kidiq (434 × 4)", problems.kidiq, *_LINEAR_PEERS, _USUAL, file="kidiq"),
    "diamonds": _sampling(
        "diamonds (5,000 × 25)",
        problems.diamonds,
        *_LINEAR_PEERS,
        _USUAL,
        file="diamonds",
    ),
    "tall": _sampling("100,000 × 20, correlated", problems.tall, *_LINEAR_PEERS),
    "sleepstudy": _sampling("sleepstudy, group terms", problems.sleepstudy, *_OTHER_PEERS),
    "mcycle": _sampling("mcycle, a smooth", problems.mcycle, *_OTHER_PEERS),
    "lake": Contest(
        "Noise, Lake Huron with p = 2",
        "time",
        problems.lake_huron,
        [
            _noise("~ ar(time, p=2)"),
            Entry("gls, REML", "nlme", "", {"p": 2}),
            Entry("ARIMA", "statsmodels", "with_statsmodels.series", {"p": 2}),
        ],
        [Target("loaded", 5, "gls, REML", enough=0.3)],
    ),
    "series": Contest(
        "Noise, a series of 1,000,000 rows",
        "time",
        problems.long_series,
        [_noise("~ ar(time)"), _noise(None, "independent noise")],
    ),
    "uneven": Contest(
        "Noise, mcycle with a smooth for the mean and one for the sd",
        "time",
        problems.mcycle,
        [_noise("~ s(times)")],
        [Target("loaded", 2, None)],
    ),
    "horseshoe": _sampling(
        "a horseshoe, 60 × 100, correlated", problems.wide, _nuts("NumPyro", "numpyro"), lead=5
    ),
    "first": Contest(
        "First NUTS fit in a fresh process, kidiq",
        "first",
        problems.kidiq,
        [
            _nuts("bayeslin", "bayeslin"),
            Entry("bayeslin, warm cache", "bayeslin", "with_bayeslin.nuts", warm_cache=True),
            _nuts("NumPyro", "numpyro"),
            Entry("NumPyro, warm cache", "numpyro", "with_numpyro.nuts", warm_cache=True),
            _nuts("rstanarm", "rstanarm"),
        ],
        [Target("first", 1, "NumPyro"), Target("first", 0.5, "NumPyro", "bayeslin, warm cache")],
        "kidiq",
    ),
    "exact": Contest(
        "Exact fit and summary, 1,000,000 × 50",
        "time",
        partial(problems.arrays, 10**6, 50),
        [
            Entry("bayeslin", "bayeslin", "with_bayeslin.exact"),
            Entry("BayesianRidge", "sklearn", "with_sklearn.exact"),
            Entry("X.T @ X", "numpy", "plain.gram", peer=False),
        ],
        [Target("seconds", 0.1), Target("seconds", 2, "X.T @ X"), Target("memory", 0.1, None)],
    ),
    "chicks": _smooths("ChickWeight, a curve for each diet", problems.chicks, 2, _GAM),
    "quakes": _smooths("quakes, a surface", problems.quakes, 2, _GAM),
    "additive": _smooths("four on 1,000,000 rows", problems.additive, 1, *_BAMS),
    "formula": Contest(
        "Exact fit and summary from a formula, kidiq",
        "time",
        problems.kidiq,
        _pair("exact"),
        [Target("seconds", 1.5)],
        "kidiq",
    ),
    "predict": Contest(
        "Prediction with intervals, 1,000,000 rows",
        "time",
        problems.kidiq,
        _pair("predict", rows=10**6),
        [Target("seconds", 2)],
        "kidiq",
    ),
    "command": Contest(
        "A fit to a small CSV, whole process",
        "time",
        problems.kidiq,
        [Entry(n, n, "plain.command", {"library": n}) for n in ("bayeslin", "statsmodels")],
        [Target("seconds", 1)],
        "kidiq",
    ),
    "repeat": Contest(
        "Repeat NUTS fit of diamonds, and 40 times its rows",
        "sampling",
        problems.diamonds,
        [
            _nuts("design", "bayeslin", as_arrays=True),
            _nuts("design, 40 times", "bayeslin", as_arrays=True, copies=40),
            _nuts("formula", "bayeslin"),
            _nuts("formula, 40 times", "bayeslin", copies=40),
        ],
        [
            Target("seconds", 1, None, "design"),
            Target("seconds", 2, "design", "design, 40 times"),
            Target("seconds", 2, "formula", "formula, 40 times"),
        ],
        "diamonds",
    ),
    **{axis: _growth(f"Growth with the {axis}", shapes) for axis, shapes in GROWTH.items()},
}
