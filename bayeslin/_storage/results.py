"""Encode and decode a posterior: a mode, draws or weighted nodes. An exact one is solved again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin._engines import METHODS
from bayeslin._engines.collapsed import obstacle
from bayeslin._engines.fitted import Fitted, Options
from bayeslin._model import Problem
from bayeslin._model.propriety import find_finite_moments
from bayeslin._posterior import Draws, FiniteMoments, MarginalMode, Mode, Posterior, Weighted
from bayeslin._posterior.independent_draws import IndependentDraws
from bayeslin._posterior.weighted import Accuracy
from bayeslin._solve import solver
from bayeslin._solve.noise_formula import WhitenedRows
from bayeslin._storage.arrays import Packer, Unpacker
from bayeslin._storage.fields import require, take, take_number
from bayeslin._storage.noise import array, codes_of

Result = Callable[[Problem], Posterior]

_STATS = {
    "lp": float,
    "energy": float,
    "diverging": bool,
    "n_steps": int,
    "acceptance_rate": float,
    "step_size": float,
}


def snapshots_of(posterior: Posterior) -> WhitenedRows | None:
    return getattr(getattr(posterior, "solver", None), "snapshots", None)


def encode(
    fitted: Fitted, kept: WhitenedRows | None, level: float, pack: Packer
) -> dict[str, Any] | None:
    """Nothing here refers to ArviZ's groups, so their layout is free to change."""
    posterior, origin = fitted.posterior, fitted.problem.coordinates
    if isinstance(posterior, Weighted):
        rows = {}
        if kept:
            rows["rows"] = {"size": kept.codes.shape[1], "columns": pack(kept.columns)}
            rows["rows"] |= {"codes": pack(kept.codes)} if kept.codes.size else {}
        return rows | {
            "sample": pack(np.column_stack([posterior.weights, posterior.values])),
            "nodes": pack(np.column_stack([posterior.node_weights, posterior.node_values])),
            **_encode_evidence(posterior.log_evidence, posterior.accuracy._asdict(), pack),
        }
    if not isinstance(posterior, Mode | Draws):
        return None
    level = level if origin.intercept else 0.0
    phi = (posterior.centre if isinstance(posterior, Mode) else posterior.phi).copy()
    phi[..., 0] += origin.level - level
    shared = {
        "centre": pack(origin.centre) if origin.centre.size else [],
        "level": level,
        "hyper": pack(posterior.hyper),
    }
    if isinstance(posterior, Mode):
        if posterior.bounded is not None and posterior.bounded.size:
            shared["bounded"] = pack(posterior.bounded)
        return shared | {"mode": pack(phi), "root": pack(posterior.root)}
    if isinstance(posterior, IndependentDraws):
        shared |= _encode_evidence(posterior.log_evidence, posterior.accuracy, pack)
        shared["edf"] = pack(posterior.edf)
    stats = {name: pack(values) for name, values in posterior.stats.items() if name in _STATS}
    return shared | {"coef": pack(phi), "stats": stats}


def _encode_evidence(evidence: float, accuracy: dict[str, float], pack: Packer) -> dict[str, Any]:
    return {
        "log_evidence": float(evidence) if np.isfinite(evidence) else None,
        "accuracy": {key: pack(value) for key, value in accuracy.items()},
    }


def _decode_evidence(saved: Any, unpack: Unpacker) -> tuple[float, dict[str, float]]:
    evidence = np.nan if saved.get("log_evidence") is None else take_number(saved, "log_evidence")
    measured = take(saved, "accuracy", dict) if "accuracy" in saved else {}
    return evidence, {key: float(unpack(measured, key, (), False)) for key in measured}


def decode(
    method: str, saved: Any, unpack: Unpacker, problem: Problem, options: Options
) -> Result | None:
    require(method in METHODS[1:], "the method is unknown")
    require(options.method in ("auto", method), "the method is not the one asked for")
    require((saved is None) == (method == "exact"), "the result is not the method's")
    if saved is None:
        return None
    if problem.noise.additive and (method == "collapsed" or "nodes" in saved):
        return _weighted(method, saved, unpack, problem)
    hyper = unpack(saved, "hyper", finite=False)
    lead = {
        "map": (),
        "nuts": (options.settings.chains, options.settings.draws),
        "collapsed": (1, *hyper.shape[1:2]),
    }[method]
    require(hyper.shape == (*lead, len(problem.hypers)) and all(lead), "`hyper` is misshapen")
    _check_values(problem, hyper)
    # The result may have been found about another centre.
    p, origin = problem.count, problem.coordinates
    moved, centre = np.zeros(p), unpack(saved, "centre", origin.centre.shape)
    moved[origin.intercept : problem.size] = origin.centre - centre
    level_change = take_number(saved, "level") - origin.level
    require(
        origin.intercept or not (level_change or moved.any()), "there is a centre but no intercept"
    )
    if method == "map":
        mode = unpack(saved, "mode", (p,)).copy()
        mode[0] += moved @ mode + level_change
        root = _directions(saved, "root", unpack, moved)
        bounded = _directions(saved, "bounded", unpack, moved) if "bounded" in saved else None
        return lambda checked: Mode(
            FiniteMoments((), ()), mode, root, hyper, bounded, hypers=checked.hypers
        )
    phi = unpack(saved, "coef", (*lead, p)).copy()
    if "first" in saved:  # formats 1 and 2 share the rest of phi with ArviZ's `coef`
        phi[..., 0] = unpack(saved, "first", lead)
    phi[..., 0] += phi @ moved + level_change
    if method == "collapsed":
        evidence, accuracy = _decode_evidence(saved, unpack)
        own: dict[str, Any] = {"log_evidence": evidence, "accuracy": accuracy}
        own["edf"] = unpack(saved, "edf", (problem.size,))
        return lambda checked: replace(IndependentDraws.of(checked, phi, hyper, {}), **own)
    stats: dict[str, np.ndarray] = {
        name: unpack(saved["stats"], name, lead, finite=False).astype(kind)
        for name, kind in _STATS.items()
        if name in take(saved, "stats", dict)
    }
    return lambda checked: Draws.of(checked, phi, hyper, stats)


def _directions(saved: Any, key: str, unpack: Unpacker, moved: np.ndarray) -> np.ndarray:
    """Return columns of changes in phi, about the centre that is ``moved`` from the saved one."""
    found = unpack(saved, key, finite=False).copy()
    require(found.ndim == 2 and len(found) == len(moved), f"`{key}` has shape {found.shape}")
    if moved.any():
        found[0] += moved @ found
    return found


def _check_values(problem: Problem, hyper: np.ndarray) -> None:
    for k, parameter in enumerate(problem.hypers.parameters):
        low, high = parameter.support.ends
        inside = (low <= hyper[..., k]) & (hyper[..., k] <= high)
        require(inside.all(), f"`{parameter.name}` is negative, or out of its range")


def _weighted(method: str, saved: Any, unpack: Unpacker, problem: Problem) -> Result:
    require(method != "nuts" and not obstacle(problem), "the result is not the method's")
    parts = []
    for key, most in {"sample": np.inf, "nodes": 1000}.items():
        table = unpack(saved, key)
        fits = table.shape[1:] == (1 + len(problem.hypers),) and len(table) <= most
        require(fits and (method != "map" or len(table) == 1), f"`{key}` has the wrong shape")
        values, weights = np.ascontiguousarray(table[:, 1:]), table[:, 0].copy()
        require(weights.min() >= 0 and np.isclose(weights.sum(), 1), "weights do not sum to 1")
        _check_values(problem, values)
        parts += [values, weights]
    evidence, measured = _decode_evidence(saved, unpack)
    accuracy = Accuracy(**measured)

    kept = None
    if problem.lagged and problem.lagged.ends_only:
        rows, levels = (
            take(saved, "rows", dict),
            [len(g.levels) for g in problem.coordinates.groupings],
        )
        shape = len(parts[-1]), len(problem.lagged.shift) + 1, take(rows, "size", int)
        codes = codes_of(array(rows, "codes", unpack, (len(levels), shape[2])), levels)
        kept = WhitenedRows(unpack(rows, "columns", shape), codes)

    def posterior(checked: Problem) -> Posterior:
        kind, moments = (
            (MarginalMode, FiniteMoments((), ()))
            if method == "map"
            else (Weighted, find_finite_moments(checked))
        )
        values, weights, nodes, node_weights = parts
        sample = values, weights, nodes, node_weights, evidence, accuracy
        return kind(moments, solver(checked, kept), *sample, hypers=checked.hypers)

    return posterior
