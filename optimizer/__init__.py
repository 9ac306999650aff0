"""Search spaces, models and strategies. Importing this package loads numpy alone."""

from .goal import Limit
from .loop import minimize
from .optimizer import Optimizer
from .records import Best, Proposal, Result, Shot
from .space import AnyParameter, Choice, Column, Constraint, Parameter, Space, Values, Waveform
from .strategies.auto.change_point import outdated_shots
from .strategies.registry import STRATEGIES, check_strategy
from .surrogate import Surrogate

__all__ = [
    "STRATEGIES",
    "AnyParameter",
    "Best",
    "Choice",
    "Column",
    "Constraint",
    "Limit",
    "Optimizer",
    "Parameter",
    "Proposal",
    "Result",
    "Shot",
    "Space",
    "Surrogate",
    "Values",
    "Waveform",
    "check_strategy",
    "minimize",
    "outdated_shots",
]
