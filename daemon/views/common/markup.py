"""Builds HTML in which any string is text, unless `tag` made it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files


class Html(str):
    """Markup that is safe to put in a page."""


def join(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else escape(c) for c in children if c))


def tag(name: str, /, *children: str | None, **attributes: object) -> Html:
    """`name` may carry classes, as in "p.note". In an attribute's name, _ stands for -."""
    element, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    listed = "".join(f' {k.replace("_", "-")}="{escape(str(v))}"' for k, v in attributes.items())
    return Html(f"<{element}{listed}>{join(*children)}</{element}>")


def prose(text: str) -> Html:
    """One of the daemon's sentences, in which backticks mark a command or a key."""
    parts = re.split(r"`([^`]+)`", text)
    return join(*(tag("code", part) if i % 2 else part for i, part in enumerate(parts)))


def button(label: str, **attributes: object) -> Html:
    return tag("button.small", label, type="button", **attributes)


def select(name: str, label: str, options: Mapping[str, str], chosen: str) -> Html:
    """`options` maps values to their texts."""
    entries = (
        tag("option", text, value=value, **({"selected": ""} if value == chosen else {}))
        for value, text in options.items()
    )
    return tag("label.choice", label, tag("select", *entries, id=name))


def card(title: str, note: str, *children: str | None) -> Html:
    return tag("section.card", tag("h2", title), note and tag("p.note", note), *children)


def tile(title: str, value: str, *details: str | None) -> Html:
    return tag("div.tile", tag("h3", title), tag("p.value", value), tag("div.note", *details))


def bar(share: float) -> Html:
    return tag("span.bar", tag("span", style=f"width:{100 * min(share, 1):.1f}%"))


def table(kind: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", text) for text in headings))) if headings else None
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div.scroll", tag(f"table.{kind}", head, body))


def fold(name: str, summary: str, *children: str | None) -> Html:
    return tag("details", tag("summary", summary), *children, data_fold=name)


def plot(name: str, size: str = "medium") -> Html:
    """The place where figures.js draws the figure of this name."""
    return tag(f"div.plot.{size}", data_figure=name)


def plot_grid(name: str, figures: Sequence[str], in_view: int = 8) -> Html:
    """Small plots. If there are many, the later ones go in a fold of this name."""
    plots = [plot(figure, "small") for figure in figures]
    shown = in_view if len(plots) > in_view + 4 else len(plots)
    rest = plots[shown:]
    more = fold(name, f"{len(rest)} more", tag("div.grid.fine", *rest)) if rest else None
    return join(tag("div.grid.fine", *plots[:shown]), more)


def asset(path: str) -> str:
    """A file of the views' package, such as "common/style.css", or plotly's own script."""
    own = files("shotloop.daemon.views")
    folder = files("plotly") / "package_data" if path == "plotly.min.js" else own
    return folder.joinpath(*path.split("/")).read_text(encoding="utf-8")
