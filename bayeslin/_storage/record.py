"""A fit as a record of plain data, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin._engines import infer
from bayeslin._engines.fitted import Fitted, Options
from bayeslin._io.roles import Roles
from bayeslin._model import Priors, Problem, build_problem
from bayeslin._model.propriety import check_problem
from bayeslin._posterior import Draws
from bayeslin._priors import AtMeans
from bayeslin._storage import design, options, results, solution
from bayeslin._storage.arrays import Packer, Unpacker, reference
from bayeslin._storage.fields import require, take, take_number
from bayeslin._summary import Dataset, Factor
from bayeslin._terms.evaluate import Functions

_ROLES = ("weights", "counts", "sigma")
# Draws that are only there for ArviZ are cut to this many numbers, but to no fewer draws.
_VIEW_CELLS, _FEWEST_DRAWS = 500_000, 400


def arviz_groups(fitted: Fitted, tree: Any) -> dict[str, Any]:
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    if isinstance(fitted.posterior, Draws):
        return groups
    kept = -(
        -max(_VIEW_CELLS // len(fitted.names), _FEWEST_DRAWS) // groups["posterior"].sizes["chain"]
    )
    return {name: group.isel(draw=slice(kept)) for name, group in groups.items()}


def version_for(fitted: Fitted) -> int:
    """Return the first format that can hold the fit, so that older releases open what they can."""
    named = fitted.options.prior if isinstance(fitted.options.prior, Mapping) else {}
    at_means = any(isinstance(named[key], AtMeans) for key in named.keys() - {"Intercept"})
    return 2 if fitted.priors.overall or at_means or fitted.dataset.solution else 1


def encode(fitted: Fitted, groups: Mapping[str, Any], pack: Packer) -> dict[str, Any]:
    factor, roles = fitted.dataset.factor, fitted.dataset.roles
    draws = {
        f"{name}/{key}": reference(f"{name}/{key}", variable.values)
        for name, group in groups.items()
        for key, variable in group.data_vars.items()
    }
    return {
        "design": design.encode(fitted.dataset.design, pack),
        "roles": {role: getattr(roles, role) for role in (*_ROLES, "missing")},
        "factor": {
            "r": pack(factor.r[_upper(len(factor.r))], "factor"),
            "shift": pack(factor.shift),
            "n": int(factor.n),
            "log_weight": float(factor.log_weight),
        },
        "options": options.encode_options(fitted.options, pack),
        "priors": options.encode_priors(fitted.priors, pack),
        "method": fitted.method,
        "result": results.encode(fitted, draws, pack),
        "draws": list(draws.values()),
    } | solution.encode(fitted.dataset.solution, pack)


@dataclass(frozen=True, eq=False)
class Decoded:
    """All that a file holds, checked, with nothing solved yet."""

    dataset: Dataset
    options: Options
    priors: Priors
    problem: Problem
    method: str
    result: results.Result | None

    def fitted(self) -> Fitted:
        names = self.dataset.design.coefficient_names
        if self.result is None:
            _, problem, posterior = infer(self.problem, names, self.method, self.options.settings)
        else:
            problem = check_problem(self.problem, names, normalised=self.method != "map")
            posterior = self.result(problem)
        return Fitted(self.dataset, self.options, self.priors, problem, self.method, posterior)


def decode(saved: Any, unpack: Unpacker, functions: Functions) -> Decoded:
    recipe = design.decode(take(saved, "design", dict), unpack, functions)
    factor = _factor(take(saved, "factor", dict), unpack, len(recipe.names))
    dataset = Dataset(recipe, factor, _roles(take(saved, "roles", dict)))
    dataset = replace(dataset, solution=solution.decode(saved, unpack, recipe))
    chosen = options.decode_options(take(saved, "options", dict), unpack)
    priors = options.decode_priors(take(saved, "priors", dict), unpack, recipe)
    problem, method = build_problem(recipe, factor, priors), take(saved, "method", str)
    result = results.decode(method, take(saved, "result", dict, None), unpack, problem, chosen)
    for each in take(saved, "draws", list):
        unpack.follow(each)  # for its checksum
    return Decoded(dataset, chosen, priors, problem, method, result)


def _upper(size: int) -> np.ndarray:
    return ~np.tri(size, k=-1, dtype=bool)


def _factor(saved: Any, unpack: Unpacker, p: int) -> Factor:
    triangle, n = unpack(saved, "r", ((p + 2) * (p + 3) // 2,)), take(saved, "n", int)
    r = np.zeros((p + 2, p + 2), order="F")
    r[_upper(p + 2)] = triangle
    require(0 < n < 2**100 and r[0, 0] > 0, "the factor is of no rows")
    return Factor(r, unpack(saved, "shift", (p + 1,)), n, take_number(saved, "log_weight"))


def _roles(saved: Any) -> Roles:
    roles = {role: take(saved, role, str, bool, None) for role in _ROLES}
    require(False not in roles.values(), "a role is neither a name, true nor null")
    return Roles(**roles, missing=take(saved, "missing", str))
