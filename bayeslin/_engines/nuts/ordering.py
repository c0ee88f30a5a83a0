"""Choose a basis and an order of elimination for a problem with learnt scales."""

from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin._engines.nuts.marginal import Marginal, Wave
from bayeslin._model import Problem
from bayeslin._priors import Horseshoe

# A cosine this small between two columns is the rounding of an exact zero.
_ORTHOGONAL = 1e-10


def arrange(problem: Problem, sigma: float) -> tuple[Marginal, np.ndarray, np.ndarray]:
    """Return the marginal model's arrays, and the centre and basis of its coordinates u."""
    if apart := problem.apart():
        marginal, centre, basis = arrange(apart[0], sigma)
        return marginal, apart[1] @ centre, apart[1] @ basis
    learnt, scaled, fixed = problem.learnt, problem.scaled_rows, problem.fixed_rows
    by_size = sorted(range(len(learnt)), key=lambda k: -len(learnt[k].columns))
    centre, rest, rest_basis = _centre(problem, sigma)
    gram = scaled[:, :-1].T @ scaled[:, :-1]
    size = np.sqrt(np.diag(gram))
    floor = np.zeros_like(size)
    for block in learnt:  # only columns with one sd are in the same units
        floor[block.columns] = 1e-4 * size[block.columns].max()
    linked = np.abs(gram) > _ORTHOGONAL * np.outer(size + floor, size)
    linked &= linked.T

    basis = np.eye(problem.size)
    basis[np.ix_(rest, rest)] = rest_basis
    waves: list[int] = []
    for k in by_size:
        own = learnt[k].columns
        if isinstance(learnt[k].prior, Horseshoe):
            continue
        if not waves and _parents(linked, [own]) is None:
            # One shared sd is the same in any rotation, so take the one that is diagonal.
            basis[np.ix_(own, own)] = np.linalg.eigh(gram[np.ix_(own, own)])[1]
            linked[own] = True
            linked[np.ix_(own, own)] = np.eye(len(own))
        if _parents(linked, [learnt[j].columns for j in (*waves, k)]) is not None:
            waves.append(k)
    order = waves + [k for k in by_size if k not in waves]
    sizes = [len(learnt[k].columns) for k in order]
    basis = basis[:, np.concatenate([*(learnt[k].columns for k in order), rest])]

    def in_basis(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([rows[:, :-1] @ basis, rows[:, -1] - rows[:, :-1] @ centre])

    *parts, dense = np.split(in_basis(scaled), np.cumsum(sizes[: len(waves)], dtype=int), axis=1)
    prior = in_basis(fixed)[:, -dense.shape[1] :]
    parents = _parents(linked, [learnt[k].columns for k in waves]) or []
    built = tuple(_wave(parts[k], parts[k + 1 :], each, dense) for k, each in enumerate(parents))
    count = float(problem.scaled_count)
    marginal = Marginal(built, dense.T @ dense, prior.T @ prior, count, tuple(order), tuple(sizes))
    return marginal, centre, basis


def _centre(problem: Problem, sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit and whiten the columns with no learnt scale, so that their Gram matrix loses nothing."""
    centre, rest = np.zeros(problem.size), np.arange(problem.size)
    for block in problem.learnt:
        centre[block.columns] = block.loc
        rest = np.setdiff1d(rest, block.columns)
    stacked = np.vstack([problem.scaled_rows / sigma, problem.fixed_rows])
    q, r = np.linalg.qr(stacked[:, rest])
    basis = solve_triangular(r, np.eye(len(rest)))
    centre[rest] = basis @ (q.T @ (stacked[:, -1] - stacked[:, :-1] @ centre))
    return centre, rest, basis


def _parents(linked: np.ndarray, waves: list[np.ndarray]) -> list[list[np.ndarray]] | None:
    """Follow the zeros through the elimination; return None if a wave would not stay diagonal."""
    linked, found = linked.copy(), []
    for k, own in enumerate(waves):
        inside = linked[np.ix_(own, own)]
        meets = [linked[np.ix_(own, later)] for later in waves[k + 1 :]]
        if inside.sum() > inside.trace() or any(part.sum(axis=1).max() > 1 for part in meets):
            return None
        for (a, first), (b, second) in combinations(zip(meets, waves[k + 1 :], strict=True), 2):
            both = a.any(axis=1) & b.any(axis=1)
            linked[first[a[both].argmax(axis=1)], second[b[both].argmax(axis=1)]] = True
        found.append([part.argmax(axis=1) for part in meets])
    return found


def _wave(
    own: np.ndarray, later: list[np.ndarray], parents: list[np.ndarray], dense: np.ndarray
) -> Wave:
    pairs = list(zip(later, parents, strict=True))
    return Wave(
        diagonal=np.einsum("ij,ij->j", own, own),
        dense=own.T @ dense,
        parents=tuple(None if np.array_equal(at, range(b.shape[1])) else at for b, at in pairs),
        links=tuple(np.einsum("ij,ij->j", own, b[:, at]) for b, at in pairs),
    )
