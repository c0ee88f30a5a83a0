"""Choose a basis and an order of elimination for a model with variance components."""

from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin._engines.nuts.elimination import BlockDiagonal, LowRank
from bayeslin._engines.nuts.marginal import Marginal, Span
from bayeslin._model import Problem
from bayeslin._model.covariances import Covariance

# A cosine this small between two columns is the rounding of an exact zero.
_ORTHOGONAL = 1e-10

Places = np.ndarray  # (effects, levels): a variance component's columns


def arrange(
    problem: Problem, sigma: float, pattern: np.ndarray | None = None
) -> tuple[Marginal, np.ndarray, np.ndarray]:
    """Return the marginal model's arrays, and the centre and basis of its coordinates u.

    If the rows will be reweighted, ``pattern`` is not 0 where a cross product may then not be.
    """
    if apart := problem.apart():
        marginal, centre, basis = arrange(apart[0], sigma, pattern)
        return marginal, apart[1] @ centre, apart[1] @ basis
    scaled, parts = problem.scaled_rows, problem.covariances
    places = [each.block.columns.reshape(each.effects, -1) for each in parts]
    centre, rest, rest_basis = _centre(problem, sigma)
    gram = scaled[:, :-1].T @ scaled[:, :-1]
    linked = _linked(gram if pattern is None else pattern, places)
    rotates = [pattern is None and _rotates(part, linked) for part in parts]
    rank = problem.scaled_count if pattern is None else problem.size
    plans = [_plan(linked, places, first, rotation, rank) for first, rotation in enumerate(rotates)]
    _, chosen, parents = max(plans, key=lambda plan: plan[0], default=(0, [], []))

    basis = np.eye(problem.size)
    basis[np.ix_(rest, rest)] = rest_basis
    if chosen and rotates[chosen[0]]:
        own = np.ix_(*[parts[chosen[0]].block.columns] * 2)
        basis[own] = np.linalg.eigh(gram[own])[1]
    order = chosen + [k for k in range(len(parts)) if k not in chosen]
    starts = np.cumsum([0, *(places[k].size for k in order)]).tolist()
    spans = tuple(Span(k, start, *places[k].shape) for k, start in zip(order, starts, strict=False))
    basis = basis[:, np.concatenate([*(places[k].ravel() for k in order), rest])]

    def in_basis(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([rows[:, :-1] @ basis, rows[:, -1] - rows[:, :-1] @ centre])

    rows, first = in_basis(scaled), starts[len(chosen)]
    dense, prior = rows[:, first:], in_basis(problem.fixed_rows)[:, first:]
    own_rows = [span.of(rows) for span in spans[: len(chosen)]]
    sparse_blocks: list[BlockDiagonal | LowRank]
    if parents is None:
        low_rank, dense = _low_rank(own_rows[0][:, 0], dense, rank)
        sparse_blocks = [low_rank]
    else:
        sparse_blocks = [
            _block_diagonal(own_rows[k:], each, dense) for k, each in enumerate(parents)
        ]
    count = float(problem.scaled_count)
    return (
        Marginal(tuple(sparse_blocks), dense.T @ dense, prior.T @ prior, count, spans),
        centre,
        basis,
    )


def _linked(gram: np.ndarray, places: list[Places]) -> np.ndarray:
    """Return the sparsity pattern. A level's first column stands for all of its effects."""
    size = np.sqrt(np.diag(gram))
    floor = np.zeros_like(size)
    for own in places:  # only one effect's columns are in the same units
        floor[own] = 1e-4 * size[own].max(axis=1, keepdims=True)
    linked = np.abs(gram) > _ORTHOGONAL * np.outer(size + floor, size)
    linked &= linked.T
    for own in places:
        linked[own[0]] = linked[own].any(axis=0)
        linked[:, own[0]] = linked[:, own].any(axis=1)
    return linked


def _rotates(part: Covariance, linked: np.ndarray) -> bool:
    """One shared sd is the same in any rotation, so its columns can be rotated to be orthogonal."""
    return type(part) is Covariance and _parents(linked, [part.block.columns]) is None


def _plan(
    linked: np.ndarray, places: list[Places], first: int, rotation: bool, rank: int
) -> tuple[int, list[int], list[list[np.ndarray]] | None]:
    """Return the dense columns saved by starting at one block, the order, and the parents.

    With no parents, that block alone is eliminated, through the ``rank`` rows that it spans.
    """
    own, sparse_blocks = places[first][0], list[int]()
    if rotation:
        linked = linked.copy()
        linked[own] = True
        linked[np.ix_(own, own)] = np.eye(len(own))
    if _parents(linked, [own]) is None:
        saved = len(own) - rank
        return (saved, [first], None) if saved > 0 and len(places[first]) == 1 else (0, [], [])
    parents: list[list[np.ndarray]] = []
    for k in sorted(range(len(places)), key=lambda k: (k != first, -places[k].shape[1])):
        if found := _parents(linked, [places[j][0] for j in (*sparse_blocks, k)]):
            sparse_blocks, parents = [*sparse_blocks, k], found
    return sum(places[k].size for k in sparse_blocks), sparse_blocks, parents


def _centre(problem: Problem, sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit and whiten the fixed effects' columns, so that their Gram matrix loses no digits."""
    centre, rest = np.zeros(problem.size), np.arange(problem.size)
    for block in problem.estimated:
        centre[block.columns] = block.loc
        rest = np.setdiff1d(rest, block.columns)
    stacked = np.vstack([problem.scaled_rows / sigma, problem.fixed_rows])
    q, r = np.linalg.qr(stacked[:, rest])
    basis = solve_triangular(r, np.eye(len(rest)))
    centre[rest] = basis @ (q.T @ (stacked[:, -1] - stacked[:, :-1] @ centre))
    return centre, rest, basis


def _parents(linked: np.ndarray, sparse_blocks: list[np.ndarray]) -> list[list[np.ndarray]] | None:
    """Eliminate symbolically; return None if fill-in would leave a block not diagonal."""
    linked, found = linked.copy(), []
    for k, own in enumerate(sparse_blocks):
        inside = linked[np.ix_(own, own)]
        links = [linked[np.ix_(own, later)] for later in sparse_blocks[k + 1 :]]
        if inside.sum() > inside.trace() or any(part.sum(axis=1).max() > 1 for part in links):
            return None
        for (a, first), (b, second) in combinations(
            zip(links, sparse_blocks[k + 1 :], strict=True), 2
        ):
            both = a.any(axis=1) & b.any(axis=1)
            linked[first[a[both].argmax(axis=1)], second[b[both].argmax(axis=1)]] = True
        found.append([part.argmax(axis=1) for part in links])
    return found


def _block_diagonal(
    blocks: list[np.ndarray], parents: list[np.ndarray], dense: np.ndarray
) -> BlockDiagonal:
    """``blocks`` are the (rows, effects, levels) of this block and of the later ones."""
    own, pairs = blocks[0], list(zip(blocks[1:], parents, strict=True))
    return BlockDiagonal(
        own=np.einsum("ram,rbm->abm", own, own),
        dense=np.ascontiguousarray(dense.T @ own.swapaxes(0, 1)),
        parents=tuple(None if np.array_equal(at, range(b.shape[2])) else at for b, at in pairs),
        links=tuple(np.einsum("ram,rbm->abm", own, b[..., at]) for b, at in pairs),
    )


def _low_rank(own: np.ndarray, dense: np.ndarray, rank: int) -> tuple[LowRank, np.ndarray]:
    """Rotate the rows so that the block is 0 past the first few; return it and the others."""
    sizes = np.linalg.norm(own, axis=0)
    rotation = np.linalg.svd(own / np.where(sizes > 0, sizes, 1))[0].T
    return LowRank(rotation[:rank] @ own, rotation[:rank] @ dense), rotation[rank:] @ dense
