"""Whether a fit can be trusted: convergence, residual checks and cross-validation."""
