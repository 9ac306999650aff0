"""What all figures share. A figure is plain plotly data, in colours that suit light and dark."""

from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

Array = NDArray[Any]
Figure = dict[str, Any]

# After Okabe and Ito's set, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE = "#3584e4", "#e69f00", "#0aa67a", "#c873ad"
SKY, RED, GREY, SLATE = "#56b4e9", "#e2543b", "#8a93a3", "#6b7689"
_GRID = "rgba(138,147,163,0.18)"


def faint(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def between(first: str, last: str, share: float) -> str:
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(last[1:]), strict=True)
    return "#" + bytes(round(a + share * (b - a)) for a, b in pairs).hex()


def text(words: object) -> str:
    """Plotly reads some HTML tags in every label, and %{...} in hover labels."""
    return escape(str(words), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def titled(name: str, units: str = "") -> str:
    return f"{name} ({units})" if units else name


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": text(title), "standoff": 8, "font": {"size": 12}},
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 4,
        "exponentformat": "none",
        "hoverformat": ".6~g",
    } | settings


def line(x: Any, y: Any, colour: str, name: str = "", width: float = 2, **style: Any) -> Figure:
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": y, "name": text(name)}
    return trace | {"showlegend": bool(name), "line": {"color": colour, "width": width, **style}}


def dots(x: Any, y: Any, colour: Any, name: str = "", size: float = 6, **style: Any) -> Figure:
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "name": text(name)}
    return trace | {"showlegend": bool(name), "marker": {"color": colour, "size": size, **style}}


def band(x: Array, low: Array, high: Array, colour: str, name: str = "") -> Figure:
    outline = line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], colour, name, width=0)
    return outline | {"fill": "toself", "fillcolor": faint(colour), "hoverinfo": "skip"}


def figure(traces: list[Figure], xaxis: Figure, yaxis: Figure, **layout: Any) -> Figure:
    shared = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": shared | layout}


def as_json(value: Any) -> str:
    """Safe inside a script element too. NaN is null, which plotly draws as a gap."""
    data = to_json(value, fallback=lambda array: array.tolist(), inf_nan_mode="null")
    return data.decode().replace("<", "\\u003c")
