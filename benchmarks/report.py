"""Judge the results against the targets, and show them as Markdown and a chart."""

import math
from pathlib import Path
from typing import Any

from benchmarks.contests import BEST_PEER, CONTESTS, GROWTH, Contest, Target
from benchmarks.runner import Result

Results = dict[str, dict[str, Result]]

_COLUMNS = {
    "sampling": {
        "ess_per_second": "ESS / s",
        "lead": "bayeslin's over it",
        "seconds": "Repeat fit",
        "first": "First fit",
        "ess": "Smallest ESS",
        "r_hat": "R-hat",
        "distance": "Distance, sd",
        "repeats": "Repeats",
    },
    "first": {"first": "First fit"},
    "time": {
        "seconds": "Repeat",
        "first": "First",
        "loaded": "First, less the import",
        "memory": "Extra memory",
        "distance": "Distance, relative",
        "repeats": "Repeats",
    },
    "growth": {
        "compression": "Compression",
        "exact": "Exact",
        "nuts": "NUTS",
        "ess": "Smallest ESS",
        "repeats": "Repeats",
    },
}


def judge(results: Results) -> list[dict[str, Any]]:
    return [
        {"contest": name, **_verdict(CONTESTS[name], target, found)}
        for name, found in results.items()
        for target in CONTESTS[name].targets
    ]


def markdown(results: Results, machine: dict[str, Any]) -> str:
    parts = [
        f"{machine['hardware']}. Load average at the start: {machine['load']:.1f}. "
        f"{machine['chains']} × {machine['draws']:,} draws; {machine['limit']:g} s a process.",
        ", ".join(f"{name} {version}" for name, version in machine["versions"].items()) + ".",
    ]
    if verdicts := judge(results):
        header = ["Work", "bayeslin", "Against", "Ratio", "Target", "Result"]
        parts += ["## Targets", _table(header, list(map(_verdict_cells, verdicts)))]
    for name, found in results.items():
        if found:
            parts += [f"## {CONTESTS[name].title}", _details(CONTESTS[name], found)]
    return "\n\n".join(parts) + "\n"


def chart(results: Results, path: Path) -> None:
    """Draw whichever growth contests were run."""
    from matplotlib.figure import Figure

    if not (names := [name for name in GROWTH if results.get(name)]):
        return
    figure = Figure(figsize=(4.8 * len(names), 3.8), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for ax, name in zip(panels, names, strict=True):
        along = list(GROWTH).index(name)
        sizes = [shape[along] for shape in GROWTH[name]]
        for stage, label, marker in (
            ("compression", "Compression", "o"),
            ("exact", "Exact and summary", "s"),
            ("nuts", "NUTS and summary", "^"),
        ):
            seconds = [result.measures.get(stage, math.nan) for result in results[name].values()]
            ax.loglog(sizes, seconds, marker=marker, label=label)
        fixed = f"{GROWTH[name][0][1 - along]:,} {list(GROWTH)[1 - along]}"
        ax.set(xlabel=name.capitalize(), title=f"With {fixed}")
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.tick_params(axis="x", which="minor", bottom=False)
        ax.grid(alpha=0.3)
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Seconds")
    panels[0].yaxis.set_major_formatter("{x:g}")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize="small",
    )
    figure.savefig(path, dpi=150)


def _verdict(contest: Contest, target: Target, results: dict[str, Result]) -> dict[str, Any]:
    values = {
        label: result.measures[target.measure]
        for label, result in results.items()
        if target.measure in result.measures
    }
    more, against, absent = target.measure == "ess_per_second", target.against, []
    if against == BEST_PEER:
        peers = [e.label for e in contest.entries if e.peer and e.library != "bayeslin"]
        absent = [label for label in peers if label not in values]
        present = [label for label in peers if label in values]
        against = (max if more else min)(present, key=values.get, default=BEST_PEER)
    ours, theirs = values.get(target.ours), values.get(against)
    ratio = None if ours is None or theirs is None else ours / theirs
    score = ratio if against else ours
    if score is not None:
        within = score >= target.bound if more else score <= target.bound or ours <= target.enough
        result = "met" if within else "missed"
    elif ours is None and target.ours in results and results[target.ours].status != "skipped":
        result = "missed"
    else:
        result = "not measured"
    found = {"against": against, "value": ours, "against_value": theirs, "ratio": ratio}
    return target._asdict() | found | {"result": result, "peers_without_a_figure": absent}


def _verdict_cells(verdict: dict[str, Any]) -> list[str]:
    measure, against, bound = verdict["measure"], verdict["against"], verdict["bound"]
    more, absent = measure == "ess_per_second", verdict["peers_without_a_figure"]
    unit = " ESS/s" * more
    which = "" if verdict["ours"] == "bayeslin" else f" ({verdict['ours']})"
    which += {"first": ", first", "loaded": ", first less the import"}.get(measure, "") * (
        CONTESTS[verdict["contest"]].kind == "time"
    )
    compared = verdict["ratio"] is not None
    return [
        CONTESTS[verdict["contest"]].title + which,
        "" if verdict["value"] is None else _show(measure, verdict["value"]) + unit,
        f"{against}: {_show(measure, verdict['against_value'])}{unit}" if compared else "",
        f"{_number(verdict['ratio'])} ×" if compared else "",
        ("≥ " if more else "≤ ")
        + (f"{bound:g} ×" if against else _show(measure, bound))
        + f" or {_show(measure, verdict['enough'])}" * bool(verdict["enough"]),
        verdict["result"] + (f" (without {'; '.join(absent)})" if absent and compared else ""),
    ]


def _details(contest: Contest, results: dict[str, Result]) -> str:
    columns = {
        key: title
        for key, title in _COLUMNS[contest.kind].items()
        if any(key in result.measures for result in results.values())
    }
    rows = []
    for entry in contest.entries:
        if result := results.get(entry.label):
            status = f"{result.status}: " * (result.status in ("skipped", "failed"))
            notes = [status + result.note, "" if entry.peer else "for scale, not a peer"]
            cells = [_show(key, result.measures.get(key)) for key in columns]
            rows.append([entry.label, *cells, "; ".join(filter(None, notes))])
    first = "Rows × columns" if contest.kind == "growth" else "Contestant"
    return _table([first, *columns.values(), "Note"], rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _show(measure: str, value: float | None) -> str:
    if value is None:
        return ""
    if measure in ("ess_per_second", "ess", "lead"):
        return _number(value) + " ×" * (measure == "lead")
    formats = {"r_hat": "{:.3f}", "distance": "{:.2g}", "repeats": "{:d}", "memory": "{:.1%} of X"}
    if measure in formats:
        return formats[measure].format(value)
    return f"{_number(value)} s" if value >= 1 else f"{_number(1000 * value)} ms"


def _number(value: float) -> str:
    """Keep three digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"
