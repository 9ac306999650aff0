"""The axis of a knob and the colour scale of the objective, which several figures share."""

from shotloop.daemon.views.common.amounts import scale_for
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.theme import Figure, axis, text, titled
from shotloop.optimizer.space.columns import Column

_VALLEY = [[0, "#f4e36b"], [0.08, "#6cc98a"], [0.3, "#2f93a8"], [0.6, "#33598f"], [1, "#2d2f5e"]]


def column_axis(column: Column) -> tuple[float, Figure]:
    """What to divide a column's values by, and the axis that shows them."""
    if column.log:
        ticks = {"dtick": 1 if column.max >= 100 * column.min else None, "exponentformat": "power"}
        return 1.0, axis(titled(column.label, column.units), type="log", **ticks)
    scale, units = scale_for(max(abs(column.min), abs(column.max)), column.units)
    return scale, axis(titled(column.label, units), hoverformat=".10~g")


def colour_scale(objective: Objective) -> Figure:
    """For a map's trace. The better end is the brighter."""
    return {
        "reversescale": objective.maximized,
        "colorscale": _VALLEY,
        "colorbar": {
            "title": {"text": text(objective.title()), "side": "right"},
            "thickness": 10,
            "outlinewidth": 0,
            "exponentformat": "none",
            "nticks": 6,
        },
        "hovertemplate": "%{x}, %{y}<br>%{z:.4~g}<extra></extra>",
    }
