"""Runs strategies on a twin, to see what other strategies and budgets would have given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shotloop.daemon.replay.twin import Twin
from shotloop.optimizer import Optimizer


class Answer(NamedTuple):
    """The setting that one run would have kept, had its budget ended there."""

    cost: float
    uncertainty: float
    far: bool
    far_shots: float
    """The share of the run's shots that lay far from any data."""


def usual_budgets(twin: Twin) -> list[int]:
    """A quarter, a half and all of the log's shots, or of 200 if it has more."""
    return [min(len(twin.points), 200) // part for part in (4, 2, 1)]


def trials(
    twin: Twin,
    strategy: str,
    budgets: Sequence[int],
    options: Mapping[str, Any] | None = None,
    runs: int = 5,
    seed: int = 0,
    on_shot: Callable[[], None] = lambda: None,
) -> list[dict[str, Any]]:
    """A summary for each budget. One run serves them all, as no strategy knows its budget."""
    answers = [
        _run(twin, Optimizer(twin.space, strategy, run, options=options), budgets, run, on_shot)
        for run in range(seed, seed + runs)
    ]
    return [
        {"strategy": strategy, "shots": budget} | _summary(twin, [run[budget] for run in answers])
        for budget in sorted(set(budgets))
    ]


def as_logged(twin: Twin, budgets: Sequence[int]) -> list[dict[str, Any]]:
    """The same summary for the log's own run, picking its best setting with hindsight."""
    return [
        {"strategy": "logged", "shots": budget}
        | _summary(twin, [Answer(**twin.judge(twin.best_logged(budget)), far_shots=0.0)])
        for budget in sorted(set(budgets))
        if budget <= len(twin.points)
    ]


def _run(
    twin: Twin, optimizer: Optimizer, budgets: Sequence[int], seed: int, on_shot: Callable[[], None]
) -> dict[int, Answer]:
    rng, points, answers = np.random.default_rng(seed), [], {}
    for shot in range(max(budgets)):
        proposal = optimizer.ask()
        points.append(twin.space.encode(proposal.values))
        optimizer.tell(proposal, twin.fire(points[-1], shot, rng))
        on_shot()
        if len(points) in budgets:
            best = optimizer.best()
            kept = twin.space.encode(best.values if best else twin.space.start)
            far_shots = float(twin.is_far(np.array(points)).mean())
            answers[len(points)] = Answer(**twin.judge(kept), far_shots=far_shots)
    return answers


def _summary(twin: Twin, answers: Sequence[Answer]) -> dict[str, Any]:
    costs = [answer.cost for answer in answers]
    far_answers = sum(answer.far for answer in answers)
    far_shots = float(np.mean([answer.far_shots for answer in answers]))
    return {
        "runs": len(answers),
        "cost": float(np.median(costs)),
        "lowest": min(costs),
        "highest": max(costs),
        "uncertainty": float(np.median([answer.uncertainty for answer in answers])),
        "share": twin.share_of_gain(float(np.median(costs))),
        "far_answers": far_answers,
        "far_shots": far_shots,
        # A run that ends on known ground may have been turned back by what the twin made up.
        "far": far_answers >= len(answers) / 2 or far_shots >= 0.5,
    }
