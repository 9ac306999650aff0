"""A run explained: one HTML file that needs no network, or figures for a notebook."""

from contextlib import nullcontext
from datetime import datetime
from functools import cached_property
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import h5py

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.views.analysis.diagnostics import diagnostics_of
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.warnings import warnings_of
from shotloop.daemon.views.common.amounts import count
from shotloop.daemon.views.common.cost_figure import cost_note
from shotloop.daemon.views.common.markup import Html, asset, card, fold, join, plot, table, tag
from shotloop.daemon.views.common.theme import as_json
from shotloop.daemon.views.common.timeline import timeline
from shotloop.daemon.views.report import sections
from shotloop.daemon.views.report.figures import figures_of
from shotloop.daemon.views.report.summary import settings, summary

if TYPE_CHECKING:
    import plotly.graph_objects as go


class Report:
    """What a live, finished or imported log says, as it stands now."""

    def __init__(self, log: Log | Path | str, best: dict[str, Any] | None = None) -> None:
        with nullcontext(log) if isinstance(log, Log) else open_log(log) as opened:
            self.analysis = Analysis(opened, best)
        self.diagnostics = diagnostics_of(self.analysis)
        self.warnings = warnings_of(self.analysis, self.diagnostics)
        self.figure_data = figures_of(self.analysis, self.diagnostics)

    @cached_property
    def figures(self) -> "dict[str, go.Figure]":
        """Plotly figures by name, such as "cost", "importance" and "slice/detuning"."""
        import plotly.graph_objects as go

        white = {"template": "plotly_white", "paper_bgcolor": "white"}
        return {
            name: go.Figure(data).update_layout(white) for name, data in self.figure_data.items()
        }

    def parts(self) -> dict[str, Html]:
        """The parts of the page that the dashboard shows too."""
        run = self.analysis
        return {
            "warnings": sections.warnings(self.warnings),
            "answer": join(summary(run), settings(run)),
            "explanation": sections.explanation(run, self.diagnostics, self.figure_data),
        }

    def html(self) -> str:
        run = self.analysis
        cost = card("Cost against shot", cost_note(run.shots), plot("cost", "large"))
        return Template(asset("report/report.html")).substitute(
            self.parts(),
            name=join(run.header.name),
            summary=join(self._summary()),
            cost=cost if len(run.shots) else "",
            record=self._record(),
            figures=as_json(self.figure_data),
            style=asset("common/style.css"),
            plotly=asset("plotly.min.js"),
            script=asset("common/figures.js"),
        )

    def save(self, path: Path | str) -> None:
        if h5py.is_hdf5(path := Path(path)):
            raise InputError(
                f"{path} is an HDF5 file, which a report would destroy; name a new file"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.html(), encoding="utf-8")

    def _summary(self) -> str:
        run, header = self.analysis, self.analysis.header
        facts = [count(len(run.shots), "shot"), count(len(header.parameters), "parameter")]
        if header.origin:
            facts.append(f"from {Path(header.origin).name}")
        else:
            facts.append(f"began {datetime.fromtimestamp(header.created):%Y-%m-%d %H:%M}")
        if run.result:
            facts.append(f"{run.result['cause']}: {run.result['reason']}")
        elif not header.origin:
            facts.append("not ended when this was written")
        return " · ".join(facts)

    def _record(self) -> Html:
        run, header = self.analysis, self.analysis.header
        versions = ", ".join(f"{name} {version}" for name, version in header.versions.items())
        facts = [("Log", run.path.name), ("Seed", str(header.seed)), ("Versions", versions)]
        return card(
            "Record",
            "",
            table("facts", [], [*facts, *header.instruments.items()]),
            fold("events", count(len(run.events), "event"), timeline(run.events)),
            header.experiment
            and fold("file", "The experiment file", tag("pre", header.experiment)),
        )
