"""The constants of a trade-off that were chosen by trial. docs/trade-offs.md explains each."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...tuning import TUNING


@dataclass(frozen=True)
class TradeOffTuning:
    """One set for every problem. An extent is the front's, in one objective."""

    # The front
    points: int = 16  # for each objective
    margin: float = 0.1  # extents from the front's worst ends to the reference point
    wariness: float = 0.7  # deviations that are added to each expected cost
    beyond: float = 0.1  # of the measured range, by which an expected cost may lie outside it
    window: float = 4.0  # typical distances, beyond which a dominated shot is left out
    generations: int = 6
    parents: int = 8
    steps: int = 24  # from each parent, down its gradients
    leaps: int = 8  # from each parent, along one column
    leap: float = 0.4  # of the range in use

    # Choosing a shot
    again: int = 3  # shots of an earlier run's front that are repeated, for each objective
    rays: int = 16
    draws: int = 16  # from the posterior, to find challengers
    challengers: int = 64
    end_mix: float = 0.3  # the weight of the objectives' mean in the worth of an end
    noise: float = 0.25  # the share of a shot's noise variance that is planned for
    stretch: float = 2.0  # how much further than a challenger a shot may lie
    caution: float = 1.5  # loss of log value for each extent behind the front
    scouts: float = 4.0  # by shot n, with d columns, there are this times sqrt(n - 2 d) / d


TRADE_OFF = TradeOffTuning()

# No objective is near its own optimum along a front, so the bowl is flatter and further off.
PRIOR = replace(
    TUNING,
    offset=0.6,
    curvature=0.45,
    curvature_spread=0.8,
    skew=1.6,
    length=0.22,
    length_spread=0.6,
    relevance=0.7,
    cost_noise=0.03,
    gradient_drift=0.1,
)
