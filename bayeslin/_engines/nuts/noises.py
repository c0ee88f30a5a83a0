"""A law for each kind of noise. ``read`` returns its hyper parameters, sigma first."""

from dataclasses import dataclass
from typing import Any

import numpyro.distributions as dist

from bayeslin._engines.nuts.scales import Guess, Reader, law_of
from bayeslin._model.likelihoods import Likelihood, Student
from bayeslin.models._laws import pytree


@pytree
@dataclass(frozen=True)
class GaussianLaw:
    sigma: Any

    @classmethod
    def of(cls, part: Likelihood, sigma: float, width: float) -> tuple[Any, list[Guess]]:
        """``width`` is roughly the sd of log(sigma)."""
        own = part.parameters[0]
        return cls(law_of(own)), [] if own.known else [Guess.of(own, sigma, width)]

    def read(self, reader: Reader) -> tuple[list[Any], Any]:
        return [reader.value(self.sigma)], None


@pytree
@dataclass(frozen=True)
class StudentLaw:
    sigma: Any
    df: Any

    @classmethod
    def of(cls, part: Likelihood, sigma: float, width: float) -> tuple[Any, list[Guess]]:
        (plain, guesses), df = GaussianLaw.of(part, sigma, width), part.parameters[1]
        if not df.known:
            guess = Guess.of(df, df.typical, 0.5)
            guesses.append(guess._replace(held=guess.start))
        return cls(plain.sigma, law_of(df)), guesses

    def read(self, reader: Reader) -> tuple[list[Any], Any]:
        sigma, df = reader.value(self.sigma), reader.value(self.df)
        return [sigma, df], dist.StudentT(df, 0.0, sigma)


LAWS: dict[type[Likelihood], Any] = {Likelihood: GaussianLaw, Student: StudentLaw}
