"""Hamiltonian steps for many nearly Normal scales that hang on a few shared ones.

In so many dimensions a trajectory turns back after about half an orbit, so NUTS has no length to
find, and on average it keeps a point only half way along. These steps have a set length and keep
the end. They follow a learnt Normal exactly, so only the departure from it limits their size.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from bayeslin._engines.nuts.kernels import Step

_ARC = 1.9  # in radians: a quarter of an orbit forgets a Normal's start, and a skew needs more
_SHARED_PACE = 1.3  # shared scales go further, since they also wait on the local ones
_LARGEST_STEP = 0.4  # a rare large effect has a narrow peak, which the warm-up may not visit
_JITTER = 0.2  # of the step size, so that no scale comes full circle every time
_MOST_LEAPS, _DIVERGENT = 1023, 1000.0  # as in NUTS
# Shares of the warm-up. The Normal is learnt anew from each window between two of them.
_WINDOWS = (0.1, 0.2, 0.4, 0.75)
_FEWEST = 10  # steps in a window to learn from
_DOUBT = 5  # steps' worth of belief in the first guess
_SHARED_SD = 0.3  # that guess, in units of position; a local scale's is 1
_STIFF = 1.45  # a slope's sd that is well beyond the 1 of the Normal


class Point(NamedTuple):
    position: Any
    potential: Any
    slope: Any


class Sheared(NamedTuple):
    """A Normal over positions, under which local scales are independent given the k shared ones."""

    centre: Any  # (d,)
    own: Any  # (d,): each local scale's sd given the shared ones; 0 for those
    shear: Any  # (k, d): how far each scale moves with each standardised shared one
    picks: Any  # (k, d): the shared scales' rows of the identity

    @classmethod
    def guess(cls, shared: tuple[int, ...], dimension: int) -> "Sheared":
        picks = np.equal.outer(shared, np.arange(dimension)).astype(float)
        return cls(np.zeros(dimension), 1 - picks.sum(axis=0), _SHARED_SD * picks, picks)

    def position(self, standard: Any) -> Any:
        return self.centre + self.own * standard + _through(self.picks, self.shear, standard)

    def standard(self, position: Any) -> Any:
        gap, sds = position - self.centre, self.own + self.picks.sum(axis=0)
        shared = solve_triangular(self.picks @ self.shear.T, self.picks @ gap, lower=True)
        return (gap - shared @ self.shear) / sds + shared @ self.picks

    def kick(self, standard: Any, point: Point) -> Any:
        """Return the force on the standard values that this Normal does not account for."""
        return standard - self.own * point.slope - _through(self.shear, self.picks, point.slope)


def _through(first: Any, second: Any, vector: Any) -> Any:
    """Return secondᵀ · first · vector, inline."""
    return ((first * vector).sum(axis=1)[:, None] * second).sum(axis=0)


class Visits(NamedTuple):
    """Sums over a window of the warm-up. An axis of 2 is the position, then the slope."""

    steps: Any
    squares: Any  # (2, d)
    products: Any  # (2, 1 + k, d): with 1, and with each shared scale
    bends: Any  # (k,): the squared slopes along the standardised shared scales

    @classmethod
    def of(cls, point: Point, normal: Sheared) -> "Visits":
        both = jnp.stack([point.position, point.slope])
        products = both[:, None] * jnp.append(1.0, normal.picks @ point.position)[:, None]
        return cls(1.0, both**2, products, (normal.shear @ point.slope) ** 2)

    def normal(self, picks: Any) -> Sheared:
        """Regress the local scales on the shared ones.

        A short window's noise, summed over all the scales, would swamp the shear. But a slope has
        mean 0 and no covariance with other scales, and near a Normal it cancels that noise.
        """
        local, trust = 1 - picks.sum(axis=0), self.steps / (self.steps + _DOUBT)
        means = self.products[:, 0] / self.steps
        variances = trust * jnp.maximum(self.squares / self.steps - means**2, 0) + 1 - trust
        cross = self.products[:, 1:] / self.steps - means[:, None] * (picks @ means[0])[:, None]
        cross = (trust * cross).at[0].add((1 - trust) * _SHARED_SD**2 * picks)
        root = jnp.linalg.cholesky(cross[0] @ picks.T)
        moves, pulls = (solve_triangular(root, each, lower=True) for each in cross)
        # The geometric mean of two estimates: one from the spread, and one from the curvature.
        variance = jnp.sqrt(local * (variances[0] - (moves**2).sum(axis=0)) / variances[1])
        centre, shear = means[0] - variance * means[1], moves - variance * pulls
        return Sheared(centre, jnp.sqrt(variance), shear, picks)


class Orbiter(NamedTuple):
    point: Point
    done: Any
    size: Any
    stiffness: Any  # (k,): from 1 to 2, by which a shared scale is slowed
    normal: Sheared
    visits: Visits

    @property
    def z(self) -> Any:
        return self.point.position

    def stepped(self, potential: Any, push: Any, key: Any) -> tuple["Orbiter", Any, list[Any]]:
        """Return the next state, the chance that it had of moving, and the statistics."""
        here, normal = self.point, self.normal
        rounding, jitter, chance = jax.random.uniform(key, (3,))
        # From a distant start, a long trajectory gains so much speed that any size diverges.
        most = jnp.minimum(1 + self.done / 3, _MOST_LEAPS)
        arc = _ARC * self.stiffness.max() ** 2
        leaps = jnp.minimum(arc / self.size + rounding, most).astype(int)
        pace = 1 + (_SHARED_PACE / self.stiffness - 1) @ normal.picks
        angle = pace * self.size * (1 + _JITTER * (2 * jitter - 1))
        cos, sin = jnp.cos(angle), jnp.sin(angle)

        def leap(_: Any, carried: tuple[Any, Any, Point]) -> tuple[Any, Any, Point]:
            at, speed, point = carried
            speed += angle / 2 * normal.kick(at, point)
            at, speed = cos * at + sin * speed, cos * speed - sin * at
            point = _point(potential, normal.position(at))
            return at, speed + angle / 2 * normal.kick(at, point), point

        _, speed, end = jax.lax.fori_loop(0, leaps, leap, (normal.standard(self.z), push, here))
        before, after = here.potential + push @ push / 2, end.potential + speed @ speed / 2
        error = jnp.where(jnp.isnan(after - before), jnp.inf, after - before)
        rate = jnp.exp(-jnp.maximum(error, 0))
        point, energy = jax.tree.map(
            lambda new, old: jnp.where(chance < rate, new, old), (end, after), (here, before)
        )
        stats = [-point.potential, energy, error > _DIVERGENT, leaps, rate, self.size]
        return self._replace(point=point, done=self.done + 1), rate, stats

    def adapted(self, rate: Any, accept: Any, warmup: int) -> "Orbiter":
        """Learn from the step of the warm-up just taken."""
        ends = (warmup * np.array(_WINDOWS)).astype(int)
        visits = jax.tree.map(jnp.add, self.visits, Visits.of(self.point, self.normal))
        enough = visits.steps >= _FEWEST
        # Rejections grow as the size squared, so this is a Newton step on their running mean.
        # That mean forgets quickly until the chain has had time to arrive.
        memory = 4 + jnp.where(self.done > ends[-2], visits.steps, 0)
        change = jnp.maximum((rate - accept) / (1 - accept) / (2 * memory), -0.5)
        size = jnp.clip(self.size * jnp.exp(change), 1e-10, _LARGEST_STEP)
        normal = jax.lax.cond(
            enough & (self.done == ends[1:]).any(),
            lambda: visits.normal(self.normal.picks),
            lambda: self.normal,
        )
        # The local scales can hold a shared one on a curved ridge, as they do sigma if the fit is
        # nearly perfect. It then needs smaller steps, and time to diffuse.
        stiffness = jnp.clip(jnp.sqrt(visits.bends / visits.steps) / _STIFF, 1, 2)
        stiffness = jnp.where(enough & (self.done == warmup), stiffness, 1)
        visits = jax.tree.map(lambda sums: jnp.where((self.done == ends).any(), 0, sums), visits)
        return self._replace(size=size, stiffness=stiffness, normal=normal, visits=visits)


def _point(potential: Any, position: Any) -> Point:
    return Point(position, *jax.value_and_grad(potential)(position))


@dataclass(frozen=True)
class Orbits:
    """A `Kernel`. All that it learns is fixed when the warm-up ends."""

    shared: tuple[int, ...]  # the axes that are not local scales

    def room(self, dimension: int) -> int:
        return 4 + (8 + 5 * len(self.shared)) * dimension

    def begin(
        self, potential: Any, start: Any, warmup: int, accept: Any, key: Any
    ) -> tuple[Orbiter, Step]:
        def step(state: Orbiter, push: Any, key: Any) -> tuple[Orbiter, list[Any]]:
            state, rate, stats = state.stepped(potential, push, key)
            adapted = partial(state.adapted, rate, accept, warmup)
            return jax.lax.cond(state.done <= warmup, adapted, lambda: state), stats

        point, normal = _point(potential, start), Sheared.guess(self.shared, len(start))
        visits = jax.tree.map(jnp.zeros_like, Visits.of(point, normal))
        size, stiffness = len(start) ** -0.25, np.ones(len(self.shared))
        return Orbiter(point, 0.0, size, stiffness, normal, visits), step
