"""NumPyro distributions are stored as data."""

import json

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import constraints, transforms

import bayeslin as bl
from bayeslin._storage import foreign
from bayeslin._storage.arrays import Packer, Unpacker
from tests.storage.editing import put_record, record_of
from tests.storage.models import table

HALVES = np.array([0.25, 0.75])
FAMILIES = {
    name: arguments.split()
    for name, arguments in foreign._DISTRIBUTIONS.items()
    if not any(word in arguments for word in ("_dist", "support", "logits", "probs"))
}
BUILT = [
    lambda: dist.TruncatedNormal(0.5, 2.0, low=0.0),
    lambda: dist.TruncatedCauchy(0.5, 2.0, high=3.0),
    lambda: dist.TruncatedNormal(np.zeros(2), 2.0, low=-1.0, high=np.array([3.0, np.inf])),
    lambda: dist.FoldedDistribution(dist.Normal(1.0, 2.0)),
    lambda: dist.Logistic(np.linspace(0, 1, 200), 2.0),
    lambda: dist.ImproperUniform(constraints.positive, (), ()),
    lambda: dist.ImproperUniform(constraints.interval(-1.0, 2.0), (), ()),
    lambda: dist.TransformedDistribution(
        dist.Gumbel(0.0, 1.0), [transforms.AffineTransform(1.0, 2.0), transforms.ExpTransform()]
    ),
    lambda: dist.MixtureSameFamily(dist.Categorical(HALVES), dist.Normal(0.0, HALVES)),
    lambda: dist.MixtureSameFamily(
        dist.Categorical(logits=HALVES), dist.Normal(np.zeros((3, 1)), HALVES)
    ),
    lambda: dist.MixtureGeneral(dist.Categorical(HALVES), [dist.Normal(), dist.Cauchy(1.0)]),
]


def assert_comes_back(original):
    pack = Packer()
    saved = json.loads(json.dumps(foreign.encode(original, pack), allow_nan=False))
    rebuilt = foreign.decode(saved, Unpacker(lambda path, _: pack.variables[path.split("/")[1]]))
    assert type(rebuilt) is type(original)
    with jax.enable_x64(True):
        points = np.array([[0.55], [0.65]])
        assert_allclose(rebuilt.log_prob(points), original.log_prob(points), rtol=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family(name):
    values = dict(zip(FAMILIES[name], [0.3, 0.45, 0.8], strict=False))
    values |= {"high": 0.9} if "high" in values else {}
    values |= {"alpha": -2.5} if "PowerLaw" in name else {}
    assert_comes_back(getattr(dist, name)(**values))


@pytest.mark.parametrize("make", BUILT)
@pytest.mark.slow
def test_distributions_made_of_others(make):
    assert_comes_back(make())


def test_equivalents_are_stored_as_our_own_priors(reloaded, tmp_path):
    fit = bl.fit(
        "y ~ x + z",
        table(),
        prior=bl.Normal(0, dist.HalfNormal(2.0)),
        intercept_prior=bl.AtMeans(dist.Normal(4.0, 3.0)),
        sigma=dist.Exponential(1.0),
    )
    assert reloaded(fit).refit().priors == fit.priors
    assert "NumPyro" not in json.dumps(record_of(tmp_path / "fit.nc"))


def test_distributions_inside_our_priors(copy_of):
    path = copy_of("student")
    record = record_of(path)
    gamma = {"family": "NumPyro", "distribution": {"class": "Gamma", "concentration": 2, "rate": 3}}
    record["options"] |= {
        "prior": {"by_name": {"x": {"family": "Normal", "loc": 0.0, "scale": gamma}}},
        "intercept_prior": {"family": "AtMeans", "prior": gamma},
        "likelihood": {"family": "StudentT", "df": gamma, "loc": 0.0, "scale": 1.0},
    }
    put_record(path, record)
    bl.load(path).save(path)
    assert record_of(path)["options"] == record["options"]


@pytest.mark.filterwarnings("ignore::bayeslin.ConvergenceWarning")
def test_a_loaded_distribution_fits_as_the_original_and_a_subclass_is_refused(reloaded, tmp_path):
    class Logistic(dist.Logistic):
        pass

    fit = bl.fit("y ~ x", table(), prior=dist.Logistic(0.1, 0.05), sigma=1, method="map")
    assert_allclose(reloaded(fit).refit().coef, fit.coef, rtol=1e-12)
    with pytest.raises(ValueError, match=r"Cannot save .*own\.nc.*`Logistic`.*cannot be stored"):
        fit.refit(prior=Logistic(0.1, 0.05)).save(tmp_path / "own.nc")
    assert not (tmp_path / "own.nc").exists()


def test_a_distribution_changed_after_it_was_made_is_refused():
    changed = dist.LogNormal(0.0, 1.0)
    changed.loc = 2.0  # its density does not follow
    with pytest.raises(ValueError, match="another density"):
        foreign.encode(changed, Packer())


@pytest.mark.parametrize("name", ["biject_to", "Poisson", "ExpTransform", "__class__", "os.system"])
def test_only_listed_distributions_are_built(name, copy_of):
    path = copy_of("numpyro")
    record = record_of(path)
    record["priors"]["sigma"]["distribution"] = {"class": name, "rate": 1.0, "domain": {}}
    put_record(path, record)
    with pytest.raises(ValueError, match=r"no known NumPyro family|not a distribution"):
        bl.load(path)
