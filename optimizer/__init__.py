"""Search spaces, models and strategies. Importing this package loads numpy alone."""

from .goal import Limit
from .optimizer import Best, Optimizer, Proposal, minimize
from .space import AnyParameter, Choice, Column, Constraint, Parameter, Space, Values, Waveform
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
    "Space",
    "Surrogate",
    "Values",
    "Waveform",
    "check_strategy",
    "minimize",
]
