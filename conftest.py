import pytest

import bayeslin


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace["bl"] = bayeslin
