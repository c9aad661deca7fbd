"""When the partitions are averaged, and the learning rate on the way."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

_WARM_UP_SHARE, _WARM_UP_TOKENS = 0.03, 1_200_000  # fitted to Wikipedia; it is serial, so it is capped
_MOST_ROUNDS = 40


@dataclass(frozen=True)
class Round:
    """The documents of an epoch whose place is from `start` up to `stop`."""

    epoch: int
    start: float
    stop: float
    epochs: int
    first_rate: float

    @property
    def is_warm_up(self) -> bool:
        """The first round is trained in one place, so that all copies begin in one basis."""
        return self.epoch == 0 and self.start == 0

    def progress(self, place: float) -> float:
        return (self.epoch + place) / self.epochs

    def rate_at(self, place: float) -> float:
        return self.first_rate * (1 - self.progress(place))


def usual_rounds(partitions: int, tokens: int, epochs: int, drift: int = 1) -> int:
    """Rounds in an epoch. Fitted to Wikipedia and IMDB: more partitions, and smaller corpora, need more in all."""
    in_all = min(3 * math.log2(partitions) - 2, 19) * math.sqrt(40e6 / tokens)
    return max(1, math.ceil(drift * min(in_all, _MOST_ROUNDS) / epochs))


def schedule(epochs: int, rate: float, partitions: int, tokens: int, rounds: int | None, needed: int) -> list[Round]:
    """The warm-up, and then the rounds of every epoch: as many as the user set, or else as are `needed`."""
    cuts = np.linspace(0, 1, (rounds or needed) + 1).tolist()
    warm = min(_WARM_UP_SHARE, _WARM_UP_TOKENS / tokens, cuts[1] / 2)
    # The space turns fastest at first, so many partitions split their first round into a few that grow.
    pieces = min(round(math.log2(cuts[1] / warm)), 4) if rounds is None and partitions > 4 else 1
    opening = [0, *np.geomspace(warm, cuts[1], pieces + 1)[:-1].tolist()]
    return [
        Round(epoch, start, stop, epochs, rate)
        for epoch in range(epochs)
        for start, stop in itertools.pairwise(opening + cuts[1:] if epoch == 0 else cuts)
    ]
