"""Refuse stated options that the model would not use. Those inherited by a refit are exempt."""

from collections.abc import Mapping
from typing import Any

from bayeslin._model.variance_components import REST
from bayeslin._priors import LKJ, Flat
from bayeslin._terms import Design


def refuse_unused_priors(design: Design, stated: Mapping[str, Any]) -> None:
    """A uniform prior states nothing, so that one set of options gives REML for any model."""

    def general(option: str) -> Any:
        given = stated.get(option)
        return given.get(REST) if isinstance(given, Mapping) else given

    def informative(option: str, uniform: Any) -> bool:
        return general(option) is not None and uniform != general(option)

    if informative("prior", Flat()) and not any(
        t.columns for t in design.terms if t.kind == "fixed"
    ):
        others = " For the intercept, use `intercept_prior`." * design.intercept
        if design.groupings or design.smooths:
            others += " For the sds of random effects and smooths, use `scale_prior`."
        raise ValueError(f"`prior` is for slopes, and the model has none.{others}")
    correlated = any(len(own) > 1 for grouping in design.groupings for own in grouping.sets)
    if (
        isinstance(general("correlation_prior"), LKJ)
        and not correlated
        and informative("correlation_prior", LKJ(1))
    ):
        raise ValueError(
            "`correlation_prior` is for correlated effects, such as (x | g), and the model has "
            "none. Leave it out."
        )
    if (noise := design.noise) and informative("noise_prior", Flat()):
        fixed = any(term.columns for term in noise.terms if term.kind != "smooth")
        if not (fixed or noise.clock):
            raise ValueError(
                "`noise_prior` is for the coefficients and autocorrelations in `noise`, which has "
                "none. Leave it out, or give a smooth's sd its prior in a dict by term."
            )


def refuse_unused_tuning(method: str, stated: Mapping[str, Any]) -> None:
    for option in ("warmup", "target_accept"):
        if method != "nuts" and stated.get(option) is not None:
            raise ValueError(
                f"`{option}` is for NUTS, and this fit is by the {method} method, which has no "
                'chains to tune. Leave it out, or pass `method="nuts"`.'
            )
