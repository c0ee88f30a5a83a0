"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw parameters from the prior and a response from them, then fit. If the fit is right, the truth
is one more posterior draw, so its rank among the draws is uniform, for any function of the
parameters and the data. ``python -m tests.calibration`` runs it at length.
"""
