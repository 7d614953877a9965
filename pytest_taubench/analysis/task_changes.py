"""Whether a task's outcomes over several runs show a change, or only chance."""

import itertools
import math
from dataclasses import dataclass

from pytest_taubench.analysis.run_scores import ALPHA
from pytest_taubench.analysis.scores import Tally


@dataclass(frozen=True)
class Change:
    """A stretch of runs, never from the first, in which the task fared otherwise."""

    start: int
    end: int  # the first run after it
    outside: Tally
    inside: Tally
    significant: bool

    @property
    def broke(self) -> bool:
        return self.inside[0] * self.outside[1] < self.outside[0] * self.inside[1]


def is_mixed(outcomes: list[Tally]) -> bool:
    passes, trials = _sum(outcomes)
    return 0 < passes < trials


def change_in(outcomes: list[Tally]) -> Change | None:
    """None for a task that is steady, or merely flaky."""
    if len(outcomes) < 2 or not is_mixed(outcomes):
        return None
    start, end = _most_unusual_stretch(outcomes)
    if start == end:
        return None
    inside, outside = _sum(outcomes[start:end]), _sum(outcomes[:start] + outcomes[end:])
    lasts, is_clean = end == len(outcomes), not (is_mixed([inside]) or is_mixed([outside]))
    if lasts and is_clean:  # of all the orders of these passes, two make such a step
        passes, trials = _sum(outcomes)
        return Change(start, end, outside, inside, 2 / math.comb(trials, passes) <= ALPHA)
    chance = _fisher(inside, outside)
    stretches = math.comb(len(outcomes), 2)  # any of which might have been the unusual one
    significant = chance * stretches <= ALPHA
    is_likely = chance <= ALPHA and inside[1] > 1 and (lasts or is_clean)
    if not (significant or is_likely):
        return None
    if not lasts and change_in(outcomes[:start] + outcomes[end:]):  # so it was not simply undone
        return Change(end, len(outcomes), inside, _sum(outcomes[end:]), significant)
    return Change(start, end, outside, inside, significant)


def _most_unusual_stretch(outcomes: list[Tally]) -> tuple[int, int]:
    """Between the extremes of the running sum of passes beyond those expected."""
    passes, trials = _sum(outcomes)
    surplus = [0, *itertools.accumulate(won * trials - passes * tried for won, tried in outcomes)]
    places = range(len(surplus) - 1, 0, -1)  # the first sum equals the last, which stands for both
    start, end = sorted(extreme(places, key=surplus.__getitem__) for extreme in (min, max))
    return start, end


def _fisher(inside: Tally, outside: Tally) -> float:
    """Fisher's exact test, two-sided."""
    passes = inside[0] + outside[0]
    ways = [
        math.comb(inside[1], ours) * math.comb(outside[1], passes - ours)
        for ours in range(min(inside[1], passes) + 1)
    ]
    return sum(each for each in ways if each <= ways[inside[0]]) / sum(ways)


def _sum(outcomes: list[Tally]) -> Tally:
    return sum(passes for passes, _ in outcomes), sum(trials for _, trials in outcomes)
