"""Search spaces, models and strategies. Importing this package loads numpy alone."""

from .columns import Column
from .constraints import Constraint
from .optimizer import Best, Optimizer, Proposal, minimize
from .options import STRATEGIES, check_strategy
from .parameters import AnyParameter, Choice, Parameter, Values, Waveform
from .space import Space
from .surrogate import Surrogate

__all__ = [
    "STRATEGIES",
    "AnyParameter",
    "Best",
    "Choice",
    "Column",
    "Constraint",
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
