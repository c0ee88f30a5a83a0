"""Three faults, each a wrapper round a right sampler, that leave every parameter's rank uniform."""

import numpy as np


def returns_the_prior(sampler):
    def faulty(family, data, rng):
        posterior = sampler(family, data, rng)
        prior = [family.draw_prior(rng) for _ in posterior.draws["coef"]]
        return posterior._replace(
            draws={name: np.array([each[name] for each in prior]) for name in posterior.draws}
        )

    return faulty


def drops_the_correlations(sampler):
    def faulty(family, data, rng):
        posterior = sampler(family, data, rng)
        return posterior._replace(
            draws={name: rng.permuted(each, axis=0) for name, each in posterior.draws.items()}
        )

    return faulty


def drops_a_row(sampler):
    def faulty(family, data, rng):
        return sampler(family, data.iloc[:-1], rng)

    return faulty
