"""Check a user's draws of the sites, and take them to coefficients and hyperparameters."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from bayeslin._jax import float64
from bayeslin._numpyro.distributions import fresh
from bayeslin._numpyro.model import Regression
from bayeslin._numpyro.primitives import Substituted


def site_shapes(model: Regression) -> dict[str, tuple[int, ...]]:
    """Return the shape of each site that `Regression.parameters` samples."""
    ppl = Substituted({})
    with float64():
        jax.eval_shape(lambda: fresh(model).parameters(ppl))
    return ppl.shapes


def parameters_of(
    model: Regression, draws: Mapping[str, Any], prefix: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Regression.parameters` for each draw, with the draws' one or two leading axes."""
    shapes = site_shapes(model)
    values = {name: _site(draws, prefix + name) for name in shapes}
    leading = _leading_shape(values, shapes, prefix)
    flat = {name: each.reshape(-1, *shapes[name]) for name, each in values.items()}
    with float64():
        *found, in_support = jax.device_get(_evaluate(fresh(model), flat))
    for name in (name for name in shapes if not in_support[name].all()):
        raise ValueError(
            f"The site `{prefix}{name}` is NaN, infinite or outside its prior's support in "
            f"{np.sum(~in_support[name])} draw(s). Pass the sites' own values, as `get_samples` "
            "returns them, and not unconstrained ones."
        )
    coefficients, hyper = (np.array(each).reshape(*leading, each.shape[-1]) for each in found)
    return coefficients, hyper


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _evaluate(model: Regression, values: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    ppl = Substituted(values)
    return *model.parameters(ppl), ppl.in_support


def _site(draws: Mapping[str, Any], name: str) -> np.ndarray:
    if name in draws:
        return np.asarray(draws[name], float)
    if scoped := [key for key in draws if str(key).endswith(f"/{name}")]:
        advice = f"They have `{scoped[0]}`: pass scope={scoped[0].removesuffix(f'/{name}')!r}."
    else:
        advice = (
            f"They have {', '.join(map(str, draws)) or 'none'}. Sample it under that name or, "
            "if you held it fixed, add its value for each draw."
        )
    raise ValueError(f"The draws lack the site `{name}`. {advice}")


def _leading_shape(
    values: dict[str, np.ndarray], shapes: dict[str, tuple[int, ...]], prefix: str
) -> tuple[int, ...]:
    """Return (chains, draws) or (draws,). A site that differs from most others is the wrong one."""
    leading = {name: each.shape[: each.ndim - len(shapes[name])] for name, each in values.items()}
    valid = [name for name in values if values[name].shape == leading[name] + shapes[name]]
    counts = Counter(leading[name] for name in valid if len(leading[name]) in (1, 2))
    common = counts.most_common(1)[0][0] if counts else ()
    for name, each in values.items():
        if not common or each.shape != common + shapes[name]:
            expected = ", ".join(map(str, (common or ("chains", "draws")) + shapes[name]))
            others = [other for other in valid if other != name and leading[other] == common]
            beside = f", to go with `{prefix}{others[0]}`" if others else ""
            raise ValueError(
                f"The site `{prefix}{name}` has shape {each.shape}, but it must be ({expected})"
                f"{beside}. Pass `mcmc.get_samples(group_by_chain=True)` from this model."
            )
    return common
