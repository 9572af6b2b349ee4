"""How long to sample, and from which seed."""

from dataclasses import dataclass

from proxyrank.errors import InputError

NUTS_ROUNDS = 4


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """Options of `fit`. `warmup` and `draws` are counted per chain.

    While the chains have not mixed they run on, for at most `rounds` rounds in all. A round of
    Gibbs sampling doubles their length and thins them to `draws`; a round of NUTS adds `draws`.
    By default NUTS has four rounds, and Gibbs sampling has more where the archive is small.
    `target_accept` applies to NUTS alone.
    """

    chains: int = 4
    warmup: int = 100
    draws: int = 500
    rounds: int | None = None
    target_accept: float = 0.9
    seed: int = 0
    progress: bool = True

    def __post_init__(self) -> None:
        for name, least in {"chains": 2, "warmup": 20, "draws": 20, "rounds": 1, "seed": 0}.items():
            if getattr(self, name) is not None and getattr(self, name) < least:
                raise InputError(f"`{name}` is {getattr(self, name)}. Give at least {least}.")
        if not 0 < self.target_accept < 1:
            raise InputError(f"`target_accept` is {self.target_accept}. Give a probability.")
