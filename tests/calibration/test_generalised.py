import pytest

from tests.calibration.generalised import CASES, calibrate
from tests.calibration.uniformity import FALSE_ALARM, p_values

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    assert p_values(calibrate(CASES[name], 30)[0]).min() > FALSE_ALARM
