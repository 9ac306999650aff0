"""Parameters, their rules, and the unit cube in which strategies see them. It needs only numpy."""

from .columns import Column, suggestion
from .constraints import Constraint
from .parameters import AnyParameter, Array, Choice, Parameter, Values, Waveform, is_list, is_number
from .space import Setting, Space
from .unit_cube import Box, Smooth, UnitCube, point_key

__all__ = [
    "AnyParameter",
    "Array",
    "Box",
    "Choice",
    "Column",
    "Constraint",
    "Parameter",
    "Setting",
    "Smooth",
    "Space",
    "UnitCube",
    "Values",
    "Waveform",
    "is_list",
    "is_number",
    "point_key",
    "suggestion",
]
