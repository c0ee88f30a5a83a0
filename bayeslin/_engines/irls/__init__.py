"""Generalised linear models on rows that are read in passes: each pass is a Newton (IRLS) step."""

from bayeslin._engines.irls.newton import NeedsRows, infer

__all__ = ["NeedsRows", "infer"]
