"""Search spaces, models and strategies. Importing this package loads numpy alone."""

from .constraints import Constraint
from .parameters import AnyParameter, Choice, Parameter, Values, Waveform
from .space import Space

__all__ = ["AnyParameter", "Choice", "Constraint", "Parameter", "Space", "Values", "Waveform"]
