"""Encode a whole fit as a JSON record, and decode it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayeslin._engines import infer
from bayeslin._engines.fitted import Fitted, Options
from bayeslin._io.roles import Roles
from bayeslin._io.rules import rules_from_json, rules_to_json
from bayeslin._model import Priors, Problem, build_problem
from bayeslin._model.propriety import check_problem
from bayeslin._storage import design, factor, noise, options, results, rows, solution
from bayeslin._storage.arrays import Packer, Unpacker, reference
from bayeslin._storage.fields import require, take
from bayeslin._storage.pooling import pooled
from bayeslin._sufficient import Dataset
from bayeslin._terms.evaluate import Functions

_ROLES = ("weights", "counts", "sigma")


def _encode_factor(dataset: Dataset, pack: Packer) -> dict[str, Any]:
    saved = factor.encode(dataset.factor, dataset.design, pack)
    if lagged := dataset.factor.lagged:
        saved["lagged"] = noise.encode_lagged(lagged, pack)
    return saved


def encode(
    fitted: Fitted, groups: Mapping[str, Any], pack: Packer, keep_rows: bool
) -> dict[str, Any]:
    dataset, snapshots = fitted.dataset, results.snapshots_of(fitted.posterior)
    if not keep_rows and dataset.design.outcome is None:  # otherwise the factor has no response
        dataset, snapshots = pooled(dataset, snapshots)
    roles, level = dataset.roles, float(dataset.factor.shift[-1])
    draws = [
        reference(f"{name}/{key}", variable.values)
        for name, group in groups.items()
        for key, variable in group.data_vars.items()
    ]
    saved = {
        "design": design.encode(dataset.design, pack),
        "roles": {role: getattr(roles, role) for role in (*_ROLES, "missing")},
        "reading": rules_to_json(dataset.rules),
        "factor": _encode_factor(dataset, pack),
        "options": options.encode_options(fitted.options, pack),
        "priors": options.encode_priors(fitted.priors, pack),
        "method": fitted.method,
        "result": results.encode(fitted, snapshots, level, pack),
        "draws": draws,
    }
    if keep_rows and dataset.held is not None:
        saved["rows"] = rows.encode(dataset.held, dataset.design, pack)
    return saved | solution.encode(dataset.solution, pack)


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
    terms = design.decode(take(saved, "design", dict), unpack, functions)
    sums = factor.decode(take(saved, "factor", dict), unpack, terms)
    if terms.noise is not None:
        lagged = noise.decode_lagged(take(saved["factor"], "lagged", dict), unpack, terms)
        sums = replace(sums, lagged=lagged)
    held = rows.decode(saved["rows"], unpack, terms, sums.n) if "rows" in saved else None
    roles, rules = _roles(take(saved, "roles", dict)), rules_from_json(take(saved, "reading", str))
    dataset = Dataset(terms, sums, roles, solution.decode(saved, unpack, terms), rules, held)
    chosen = options.decode_options(take(saved, "options", dict), unpack)
    priors = options.decode_priors(take(saved, "priors", dict), unpack, terms)
    problem, method = build_problem(terms, sums, priors), take(saved, "method", str)
    found = take(saved, "result", dict, None)
    if not priors.likelihood.additive:
        require(method != "exact", "the likelihood has no exact posterior")
        if held is not None:
            priors.likelihood.check(terms.response, held)
        problem = replace(problem, rows=held)
    elif not (found and "nodes" in found):
        problem = problem.one_hot()
    result = results.decode(method, found, unpack, problem, chosen)
    for each in take(saved, "draws", list):
        unpack.follow(each)  # for its checksum
    return Decoded(dataset, chosen, priors, problem, method, result)


def _roles(saved: Any) -> Roles:
    roles = {role: take(saved, role, str, bool, None) for role in _ROLES}
    require(False not in roles.values(), "a role is neither a name, true nor null")
    return Roles(**roles, missing=take(saved, "missing", str))
