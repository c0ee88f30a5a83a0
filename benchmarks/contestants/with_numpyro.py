"""Hand-written NumPyro models with bayeslin's default priors, in float64.

A whole chain is one jitted function of the data, so a second fit compiles nothing, which `MCMC`
with parallel chains does not achieve by itself. Chains run side by side in threads.
"""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import summary
from numpyro.infer import MCMC, NUTS

from benchmarks.contestants import CHAINS, CORES, Job
from benchmarks.problems import CURVE_STEP, SIGNALS, Problem, smooth_basis

numpyro.enable_x64()
numpyro.enable_validation(False)


def linear_model(q, to_slopes, slope_sd, y_sd, y, n, rss):
    """``q`` has orthogonal columns of mean square 1. With ``rss``, the rows are summed already."""
    free = dist.ImproperUniform(dist.constraints.real, (), (len(slope_sd) + 1,))
    theta = numpyro.sample("theta", free)
    sigma = numpyro.sample("sigma", dist.Exponential(1 / y_sd))
    numpyro.factor("level", dist.Normal(0, 2.5 * y_sd).log_prob(theta[0]))
    numpyro.factor("slopes", dist.Normal(0, slope_sd).log_prob(to_slopes @ theta[1:]).sum())
    squares = jnp.sum((y - q @ theta) ** 2) if rss is None else rss + n * jnp.sum((y - theta) ** 2)
    numpyro.factor("y", -n * jnp.log(sigma) - squares / (2 * sigma**2))


def linear(problem, sample, summed=False):
    """QR, with y in units of its residual sd, makes the posterior round: no mass to adapt."""
    X, y = problem.design(problem.table)
    n, means = len(y), X.mean(axis=0)
    q, r = np.linalg.qr(X - means)
    q, to_slopes = np.column_stack([np.ones(n), q * np.sqrt(n)]), np.linalg.inv(r) * np.sqrt(n)
    theta = q.T @ (y - y.mean()) / n
    unit = np.std(y - q @ theta)
    z, theta = (y - y.mean()) / unit, theta / unit
    rows = (None, theta, n, float(n)) if summed else (q, z, n, None)
    data = (rows[0], to_slopes, 2.5 * z.std() / X.std(axis=0), z.std(), *rows[1:])
    found = sample(data, {"theta": theta, "sigma": 0.0}, 2 / np.sqrt(n))
    slopes = unit * found["theta"][..., 1:] @ to_slopes.T
    return [
        y.mean() + unit * found["theta"][..., 0] - slopes @ means,
        slopes,
        unit * found["sigma"],
    ]


def groups_model(x, group, y, y_sd, scale_sd):
    level = numpyro.sample("level", dist.Normal(0, 2.5 * y_sd))
    slope = numpyro.sample("slope", dist.Normal(0, 2.5 * y_sd / x.std()))
    sigma = numpyro.sample("sigma", dist.Exponential(1 / y_sd))
    sds = numpyro.sample("sds", dist.FoldedDistribution(dist.StudentT(3, 0, scale_sd)))
    # Ten rows a group say enough for the centred form to mix best.
    means = jnp.stack([level - slope * x.mean(), slope])
    lines = numpyro.sample("lines", dist.Normal(means, sds).expand((18, 2)))
    numpyro.sample("y", dist.Normal(lines[group, 0] + lines[group, 1] * x, sigma), obs=y)


def groups(problem, sample):
    X, y = problem.design(problem.table)
    x, group, unit = X[:, 0], problem.table["Subject"].cat.codes.to_numpy(np.int32), y.std()
    data = (x, group, (y - y.mean()) / unit, 1.0, 2.5 / np.sqrt([1, np.mean(x**2)]))
    start = {
        "level": 0.0,
        "slope": 0.0,
        "sigma": 0.0,
        "sds": np.zeros(2),
        "lines": np.zeros((18, 2)),
    }
    found = {name: unit * value for name, value in sample(data, start, 1.0).items()}
    intercept, slope, lines = (
        found["level"] - found["slope"] * x.mean(),
        found["slope"],
        found["lines"],
    )
    effects = [lines[..., 0] - intercept[..., None], lines[..., 1] - slope[..., None]]
    return [y.mean() + intercept, slope, *effects, found["sigma"], found["sds"]]


def smooth_model(lines, basis, y):
    line = numpyro.sample("line", dist.Normal(0, 2.5).expand((2,)))
    sigma = numpyro.sample("sigma", dist.Exponential(1))
    sd = numpyro.sample("sd", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)))
    penalised = numpyro.sample("penalised", dist.Normal(0, sd).expand(basis.shape[1:]))
    numpyro.sample("y", dist.Normal(lines @ line + basis @ penalised, sigma), obs=y)


def smooth(problem, sample):
    X, y = problem.design(problem.table)
    lines, basis = (
        np.column_stack([np.ones(len(y)), (X - X.mean()) / X.std()]),
        smooth_basis(X[:, 0]),
    )
    start = {"line": np.zeros(2), "sigma": 0.0, "sd": 0.0, "penalised": np.zeros(basis.shape[1])}
    found = sample((lines, basis, (y - y.mean()) / y.std()), start, 1.0)
    found = {name: y.std() * value for name, value in found.items()}
    curve = found["line"] @ lines[::CURVE_STEP].T + found["penalised"] @ basis[::CURVE_STEP].T
    return [y.mean() + curve, found["sigma"], found["sd"]]


def horseshoe_model(X, y, ratio):
    """Non-centred, as in Piironen and Vehtari's appendix, on standardised columns."""
    level = numpyro.sample("level", dist.Normal(0, 2.5))
    sigma = numpyro.sample("sigma", dist.Exponential(1))
    shared = ratio * sigma * numpyro.sample("shared", dist.HalfCauchy(1))
    local = numpyro.sample("local", dist.HalfCauchy(1).expand(X.shape[1:]))
    slab = 4 * numpyro.sample("slab", dist.InverseGamma(2, 2))
    z = numpyro.sample("z", dist.Normal().expand(X.shape[1:]))
    slopes = z * jax.lax.rsqrt((shared * local) ** -2 + 1 / slab)
    numpyro.sample("y", dist.Normal(level + X @ slopes, sigma), obs=y)


def horseshoe(problem, sample):
    X, y = problem.design(problem.table)
    (n, p), means, sds, unit = X.shape, X.mean(axis=0), X.std(axis=0, ddof=1), y.std(ddof=1)
    ratio = SIGNALS / (p - SIGNALS) / np.sqrt(n)
    start = dict.fromkeys(["level", "sigma", "shared", "slab"], 0.0)
    start |= dict.fromkeys(["local", "z"], np.zeros(p))
    found = sample(((X - means) / sds, (y - y.mean()) / unit, ratio), start, 1.0)
    shared = ratio * found["sigma"] * found["shared"]
    precision = (shared[..., None] * found["local"]) ** -2 + 1 / (4 * found["slab"][..., None])
    slopes = unit * found["z"] / np.sqrt(precision) / sds
    intercept = y.mean() + unit * found["level"] - slopes @ means
    return [intercept, slopes, unit * found["sigma"], unit * shared]


# The model, what prepares its data and reads its draws, warm-up steps, and the kernel's options.
RECIPES = {
    "linear": (linear_model, linear, 200, {"adapt_mass_matrix": False}),
    "groups": (groups_model, groups, 500, {}),
    "horseshoe": (horseshoe_model, horseshoe, 500, {"target_accept_prob": 0.95}),
    "smooth": (smooth_model, smooth, 500, {}),
}


def nuts(problem: Problem, draws: int, usual_driver: bool = False, **options: bool) -> Job:
    """``usual_driver`` leaves the chains to one `MCMC` object, as NumPyro's manual does."""
    model, fit, warmup, kernel = RECIPES[problem.kind]
    steps = {"num_warmup": min(warmup, draws), "num_samples": draws, "progress_bar": False}

    @jax.jit
    def chain(key, start, data):
        mcmc = MCMC(NUTS(model, **kernel), **steps)
        mcmc.run(key, *data, init_params=start)
        return mcmc.get_samples()

    def in_threads(keys, starts, data):
        data = jax.device_put(data)
        each = [(key, {k: v[i] for k, v in starts.items()}, data) for i, key in enumerate(keys)]
        compiled = chain.lower(*each[0]).compile()
        with ThreadPoolExecutor(CORES) as pool:
            chains = list(pool.map(lambda given: jax.device_get(compiled(*given)), each))
        return {name: np.stack([one[name] for one in chains]) for name in starts}

    def on_devices(keys, starts, data):
        driver.run(keys, *data, init_params=starts)
        return jax.device_get(driver.get_samples(group_by_chain=True))

    if usual_driver:
        numpyro.set_host_device_count(CHAINS)
        driver = MCMC(NUTS(model, **kernel), **steps, num_chains=CHAINS, jit_model_args=True)

    def work(seed):
        rng = np.random.default_rng(seed)

        def sample(data, centre, spread):
            keys = rng.integers(2**32, size=(CHAINS, 2), dtype=np.uint32)
            starts = {
                name: value + spread * rng.uniform(-1, 1, (CHAINS, *np.shape(value)))
                for name, value in centre.items()
            }
            return (on_devices if usual_driver else in_threads)(keys, starts, data)

        found = np.dstack(fit(problem, sample, **options))
        summary({"parameters": found}, prob=0.95)
        return found

    return Job(work, np.asarray)
