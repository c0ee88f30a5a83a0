"""Read back what is on an axes."""

import numpy as np


def parts(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def line(ax, gid, k=0):
    return parts(ax, gid)[k].get_xydata().T


def points(ax, gid="rows"):
    return np.vstack([np.asarray(part.get_offsets()) for part in parts(ax, gid)]).T


def band(ax, gid, k=0):
    """Return x, and the lower and upper edge."""
    x, y = parts(ax, gid)[k].get_paths()[0].vertices.T
    at = np.unique(x)
    return at, np.array([y[x == a].min() for a in at]), np.array([y[x == a].max() for a in at])


def bars(ax, gid, k=0):
    """Return the ends of line segments, shape (segments, 2 ends, 2 coordinates)."""
    return np.array(parts(ax, gid)[k].get_segments())


def key(on):
    legend = on.get_legend() if hasattr(on, "get_legend") else on.legends[0]
    return [text.get_text() for text in legend.get_texts()]


def ticks(ax, side):
    return [text.get_text() for text in getattr(ax, f"get_{side}ticklabels")()]


def note(ax):
    return " ".join(ax.get_title("left").split())
