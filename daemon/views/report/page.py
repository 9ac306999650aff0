"""The HTML file round a report, which holds all that it needs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from string import Template
from typing import Any

import h5py

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.views.common.markup import Html, asset, join
from shotloop.daemon.views.common.theme import Figure, as_json


def page(
    name: str,
    facts: Sequence[str],
    body: Html,
    figures: Mapping[str, Figure],
    details: Mapping[str, Any] | None = None,
) -> str:
    """`facts` go under the name. `details` is what a click on a shot shows."""
    return Template(asset("report/report.html")).substitute(
        name=join(name),
        subtitle=join(" · ".join([*facts, f"written {datetime.now():%Y-%m-%d %H:%M}"])),
        body=body,
        data=as_json({"figures": figures, "details": details}),
        style=asset("common/style.css"),
        plotly=asset("plotly.min.js"),
        script=asset("common/figures.js") + asset("common/page.js"),
    )


def save_page(html: str, path: Path) -> None:
    if h5py.is_hdf5(path):
        raise InputError(f"{path} is an HDF5 file, which a report would destroy; name a new file")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8")
