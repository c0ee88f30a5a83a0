"""Derived quantities: predictions, marginal means and effects, contrasts and R²."""
