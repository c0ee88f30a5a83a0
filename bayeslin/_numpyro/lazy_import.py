"""Repair NumPyro's packages after ArviZ 1.x has imported them lazily."""

import sys


def reattach_submodules() -> None:
    """Give NumPyro's packages their submodules back.

    After ``import arviz``, ``import numpyro.distributions`` runs that package twice. The second
    copy lacks its submodules as attributes, and NumPyro then fails on any ``factor`` statement.
    """
    for name, module in list(sys.modules.items()):
        parent, _, child = name.rpartition(".")
        if name.startswith("numpyro.") and parent in sys.modules:
            vars(sys.modules[parent]).setdefault(child, module)
