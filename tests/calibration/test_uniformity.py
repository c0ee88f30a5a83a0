import numpy as np
import pytest

from tests.calibration.uniformity import FALSE_ALARM, p_values, position


def positions(rng, simulations, quantities, shift=0.0, width=1.0, draws=40):
    """Rank standard Normal truths among Normal draws."""
    size = simulations * quantities
    drawn = rng.normal(shift, width, (draws, size))
    return position(rng.normal(size=size), drawn, rng).reshape(simulations, quantities)


def test_false_alarms_are_no_commoner_than_stated():
    # At a rate that 300 trials can measure, and with so few draws that the jitter matters.
    rng, rate, trials = np.random.default_rng(0), 0.1, 300
    alarms = sum(p_values(positions(rng, 30, 2, draws=3)).min() < rate for _ in range(trials))
    assert 0 < alarms <= trials * rate + 3 * np.sqrt(trials * rate * (1 - rate))


@pytest.mark.parametrize("fault", [{"shift": 0.3}, {"shift": -0.3}, {"width": 0.7}, {"width": 1.3}])
def test_a_bias_or_a_wrong_width_is_caught(fault):
    assert (p_values(positions(np.random.default_rng(0), 1000, 5, **fault)) < FALSE_ALARM).all()


def test_a_nan_is_not_ranked():
    with pytest.raises(ValueError, match="not finite"):
        position(np.zeros(1), np.array([[1.0], [np.nan]]), np.random.default_rng(0))
