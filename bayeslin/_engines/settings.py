"""The options of the sampling methods: draws, chains, warm-up, seed and progress."""

from dataclasses import dataclass
from numbers import Integral, Real

from bayeslin._scalars import check_count


def check_seed(seed: object) -> int | None:
    if seed is None:
        return None
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"`seed` must be None or a whole number, 0 or more; found {seed!r}.")
    return int(seed)


@dataclass(frozen=True)
class Settings:
    """``None`` leaves a choice to the sampler, which knows how hard the model is."""

    draws: int = 1000
    chains: int = 4
    warmup: int | None = None
    target_accept: float | None = None
    seed: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        accept, warmup = self.target_accept, self.warmup
        if accept is not None and not (isinstance(accept, Real) and 0 < accept < 1):
            raise ValueError(f"`target_accept` must be between 0 and 1; found {accept!r}.")
        checked = {
            "draws": check_count("draws", self.draws, least=4),
            "chains": check_count("chains", self.chains),
            "warmup": None if warmup is None else check_count("warmup", warmup, least=0),
            "target_accept": None if accept is None else float(accept),
            "seed": check_seed(self.seed),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
