"""Optimisation and integration of any log density. Nothing here knows of regression."""
