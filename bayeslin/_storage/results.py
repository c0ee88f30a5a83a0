"""What MAP and NUTS found. An exact posterior is solved again, so nothing of it is stored."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._engines.fitted import Fitted, Options
from bayeslin._model import Problem
from bayeslin._model.propriety import find_tails
from bayeslin._posterior import Draws, Mode, Posterior, Tails
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_number

Result = Callable[[Problem], Posterior]

_STATS = {
    "lp": float,
    "energy": float,
    "diverging": bool,
    "n_steps": int,
    "acceptance_rate": float,
    "step_size": float,
}


def encode(fitted: Fitted, draws: Mapping[str, Any], pack: Packer) -> dict[str, Any] | None:
    """``draws`` refer to ArviZ's variables, which hold all of the chains but phi's first entry."""
    posterior, origin = fitted.posterior, fitted.problem.coordinates
    if not isinstance(posterior, Mode | Draws):
        return None
    shared = {
        "centre": pack(origin.centre) if origin.centre.size else [],
        "level": float(origin.level),
        "hyper": pack(posterior.hyper),
    }
    if isinstance(posterior, Mode):
        return shared | {"mode": pack(posterior.centre), "root": pack(posterior.root)}
    return shared | {
        "coef": draws["posterior/coef"],
        "first": pack(posterior.phi[..., 0]),
        "stats": {name: draws[f"sample_stats/{name}"] for name in _STATS},
    }


def decode(
    method: str, saved: Any, unpack: Unpacker, problem: Problem, options: Options
) -> Result | None:
    require(method in ("exact", "map", "nuts"), "the method is unknown")
    require(options.method in ("auto", method), "the method is not the one asked for")
    require((saved is None) == (method == "exact"), "the result is not the method's")
    if saved is None:
        return None
    p, origin, heavy = problem.size, problem.coordinates, problem.likelihood is not None
    lead = (options.settings.chains, options.settings.draws) if method == "nuts" else ()
    hyper = unpack(saved, "hyper", (*lead, 1 + len(problem.learnt) + heavy), finite=False)
    require((hyper >= 0).all(), "a scale is negative")
    # Zero today. It lets a later release centre elsewhere and still read this file.
    moved = np.zeros(p)
    moved[origin.intercept :] = origin.centre - unpack(saved, "centre", origin.centre.shape)
    lift = take_number(saved, "level") - origin.level
    require(origin.intercept or not (lift or moved.any()), "there is a centre but no intercept")
    if method == "map":
        mode, root = unpack(saved, "mode", (p,)).copy(), unpack(saved, "root", (p, p), False).copy()
        mode[0] += moved @ mode + lift
        if moved.any():
            root[0] += moved @ root
        return lambda _: Mode(Tails((), ()), mode, root, hyper, heavy)
    phi = unpack(saved, "coef", (*lead, p)).copy()
    phi[..., 0] = unpack(saved, "first", lead) + (phi @ moved + lift)
    stats: dict[str, np.ndarray] = {
        name: unpack(take(saved, "stats", dict), name, lead, finite=False).astype(kind)
        for name, kind in _STATS.items()
    }
    plain = problem.gaussian and not problem.learnt
    return lambda checked: Draws(find_tails(checked), phi, hyper, heavy, plain, stats)
