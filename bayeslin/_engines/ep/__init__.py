"""The collapsed method and MAP for any likelihood, by expectation propagation (EP)."""
