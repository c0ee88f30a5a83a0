"""The style of all plots, set on each axes so that Matplotlib's settings stay untouched."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLORS[:2]
MARKERS = "os^DvPX"
INK, GREY, FAINT = "#333333", "#8A8A8A", "#E8E8E8"

MAX_TICKS = 60  # names that fit legibly down a page
_LONGEST = 64


def axes(ax: Axes | None, height: float = 4.4) -> Axes:
    """Return ``ax``, or the axes of a new figure, in our style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.2, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one Matplotlib Axes; found {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    ax.set_axisbelow(True)
    return ax


def panels(ax: Any, count: int) -> np.ndarray:
    """Return ``count`` axes, shape (count,): those given, or a new figure's."""
    if ax is None:
        from matplotlib import pyplot

        rows = math.ceil(count / (3 if count <= 9 else 4))
        columns = math.ceil(count / rows)
        size = max(3 * columns, 5.5), 2.1 * rows + 0.6
        figure = pyplot.figure(figsize=size, layout=ConstrainedLayoutEngine(wspace=0.06))
        ax = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    given = np.ravel(ax)
    if len(given) < count:
        raise ValueError(
            f"There are {count} panels to draw and {len(given)} axes in `ax`. Pass one for "
            "each, or choose fewer."
        )
    return np.array([axes(each) for each in given[:count]])


def shared_panels(ax: Any, count: int, y: bool = True) -> np.ndarray:
    """Return `panels` that, if they are new, have one x axis, and with ``y`` one y axis."""
    if ax is not None:
        return panels(ax, count)
    from matplotlib import pyplot

    rows = math.ceil(count / max(math.ceil(math.sqrt(1.6 * count)), 4))
    columns = math.ceil(count / rows)
    size = max(1.6 * columns, 7.2), max(1.5 * rows + 1.2, 3.6)
    made = pyplot.subplots(rows, columns, sharex=True, sharey=y, figsize=size, layout="constrained")
    grid = np.ravel(made[1])
    for k in range(count, len(grid)):
        grid[k].remove()
        grid[k - columns].tick_params(labelbottom=True)
    return panels(grid, count)


def label_panels(each: np.ndarray, x: Any, y: Any, entries: list, note: str, own: bool) -> None:
    """Label some panels: once for all, if the figure is our ``own``."""
    if not own:
        for ax in each:
            label(ax, x, y)
        legend(each[0], entries)
        return
    figure, style = each[0].figure, {"fontsize": 10, "color": INK, "parse_math": False}
    text = textwrap.fill(note, int(13 * figure.get_figwidth()), max_lines=2, placeholder=" …")
    figure.supxlabel("\n\n".join(filter(None, [x and short(x), text])), **style)
    figure.supylabel(short(y), **style)
    fits = sum(len(name) + 8 for _, name in entries) < 14 * figure.get_figwidth()
    legend(figure, entries, loc="outside upper center", ncols=len(entries) if fits else 2)


def panel_title(ax: Axes, by: Any, level: str, more: str = "") -> None:
    title = f"{by} = {level}" if len(f"{by}{level}") < 20 else short(level, 24)
    title = "\n".join(filter(None, [title, more]))
    ax.set_title(title, fontsize=9, color=INK, parse_math=False, pad=3)


def line_alpha(count: int) -> float:
    """Return an opacity at which this many overlapping lines still show their density."""
    return float(np.clip(2 / np.sqrt(count), 0.05, 0.6))


def short(name: Any, longest: int = _LONGEST) -> str:
    """Cut a long name in the middle, since its end tells a term's columns apart."""
    text = str(name)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"


def label(ax: Axes, x: Any = None, y: Any = None, note: str = "") -> None:
    """Name the axes, and put a note above them. Dollar signs stay dollar signs."""
    for put, name in ((ax.set_xlabel, x), (ax.set_ylabel, y)):
        if name is not None:
            put(short(name), color=INK, parse_math=False)
    if note:
        inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
        text = textwrap.fill(note, max(int(16 * inches), 24), max_lines=3, placeholder=" …")
        ax.set_title(text, loc="left", fontsize=9, color=INK, parse_math=False)


def legend(on: Any, entries: Sequence[tuple[Any, Any]], **options: Any) -> None:
    """Add a legend of (artist, name) pairs to an axes or a figure."""
    # Named afterwards, since Matplotlib hides an entry that starts with an underscore.
    made = on.legend(
        [artist for artist, _ in entries],
        ["-"] * len(entries),
        **{"fontsize": 8.5, "edgecolor": "none", "framealpha": 0.75, "loc": "best"} | options,
    )
    for text, (_, name) in zip(made.get_texts(), entries, strict=True):
        text.set(text=short(name, 40), color=INK, parse_math=False)


def name_ticks(ax: Axes, side: str, names: Sequence[Any], room: int = 70) -> None:
    """Put the names at 0, 1, ...; if they are too many to read, an even choice of them."""
    most = MAX_TICKS if side == "y" else MAX_TICKS // 2
    at = range(0, len(names), math.ceil(len(names) / most))
    texts = [short(names[k], 44 if side == "y" else 24) for k in at]
    style: Mapping[str, Any] = {}
    if side == "x" and len(texts) * max(map(len, texts)) > room:
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    getattr(ax, f"set_{side}ticks")(at, texts, parse_math=False, **style)
    margin = max(0.6, len(names) / 80)
    ends = -margin, len(names) - 1 + margin
    getattr(ax, f"set_{side}lim")(ends if side == "x" else ends[::-1])


def date_ticks(ax: Axes, zone: Any, side: str = "x", few: bool = False) -> None:
    """Label UTC instants in the time zone of the data; dates without one are shown as given."""
    zone = zone or "UTC"
    locator = dates.AutoDateLocator(zone, *((2, 5) if few else ()))
    axis = getattr(ax, f"{side}axis")
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def dots(ax: Axes, x: Any, y: Any, among: int, opacity: Any = 1.0, **style: Any) -> Any:
    """Scatter rows; the more there are in the whole plot, the smaller and paler."""
    log_count = np.clip(np.log10(max(among, 1)), 1.5, 3.7)
    size, alpha = (
        np.interp(log_count, [1.5, 3.7], [22, 4]),
        np.interp(log_count, [1.5, 3.7], [0.85, 0.3]),
    )
    style.setdefault("color", INK)
    return ax.scatter(x, y, s=size, alpha=alpha * opacity, linewidths=0, **style)


def kernel_density(
    values: np.ndarray, at: np.ndarray, width: float, support: tuple[float, float]
) -> np.ndarray:
    """Return a Gaussian kernel density at the points ``at``, reflected at the support's ends."""
    mirrored = [2 * end - values for end in support if np.isfinite(end)]
    z = np.clip((at[:, None] - np.concatenate([values, *mirrored])) / width, -30, 30)
    return np.exp(-z * z / 2).sum(axis=1) / (len(values) * width * np.sqrt(2 * np.pi))
