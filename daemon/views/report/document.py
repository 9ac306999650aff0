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
from shotloop.daemon.views.common.cost_figure import cost_panel, drawn_rows
from shotloop.daemon.views.common.markup import Html, asset, card, fold, join, table, tag
from shotloop.daemon.views.common.shot_details import shot_details, single_values
from shotloop.daemon.views.common.theme import as_json
from shotloop.daemon.views.common.timeline import timeline
from shotloop.daemon.views.report import sections
from shotloop.daemon.views.report.figures import figures_of
from shotloop.daemon.views.report.readings import readings_figure
from shotloop.daemon.views.report.settings import settings
from shotloop.daemon.views.report.summary import summary

if TYPE_CHECKING:
    import plotly.graph_objects as go

MOST_READINGS = 40


class Report:
    """What a live, finished or imported log says, as it stands now.

    `best` is the daemon's best setting, for a run that goes on. `tolerance` is the share of the
    gain that tolerances are given for.
    """

    def __init__(
        self,
        log: Log | Path | str,
        best: dict[str, Any] | None = None,
        *,
        tolerance: float | None = None,
    ) -> None:
        with nullcontext(log) if isinstance(log, Log) else open_log(log) as opened:
            self.analysis = run = Analysis(opened, best, tolerance)
            self.figure_data = figures_of(run)
            rows, names = drawn_rows(run.shots), single_values(opened)[:MOST_READINGS]
            if len(rows) > 1:
                self.figure_data["readings"] = readings_figure(opened, rows, run.objective, names)
            self._details = shot_details(opened, rows, run.objective, names)
        self.diagnostics, self.warnings = diagnostics_of(run), warnings_of(run)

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
            "summary": join(summary(run), settings(run)),
            "explanation": sections.explanation(run, self.diagnostics, self.figure_data),
        }

    def html(self) -> str:
        run = self.analysis
        shots = len(run.shots) and cost_panel(run.shots, run.objective)
        return Template(asset("report/report.html")).substitute(
            self.parts(),
            name=join(run.header.name),
            subtitle=join(self._subtitle()),
            warnings=sections.warnings(self.warnings),
            cost=card("Shots", "", shots) if shots else "",
            record=self._record(),
            data=as_json({"figures": self.figure_data, "details": self._details}),
            style=asset("common/style.css"),
            plotly=asset("plotly.min.js"),
            script=asset("common/figures.js") + asset("common/page.js"),
        )

    def save(self, path: Path | str) -> None:
        if h5py.is_hdf5(path := Path(path)):
            raise InputError(
                f"{path} is an HDF5 file, which a report would destroy; name a new file"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.html(), encoding="utf-8")

    def _subtitle(self) -> str:
        run, header = self.analysis, self.analysis.header
        knobs = sum(getattr(item, "knots", 1) for item in run.space.parameters)
        facts = [count(len(run.shots), "shot"), count(knobs, "knob")]
        if knobs > len(header.parameters):
            facts[-1] += f" in {count(len(header.parameters), 'parameter')}"
        if header.simulation:
            facts.append("a simulated apparatus")
        if header.origin:
            facts.append(f"from {Path(header.origin).name}")
        else:
            facts.append(f"began {datetime.fromtimestamp(header.created):%Y-%m-%d %H:%M}")
        if run.result:
            facts.append(f"{run.result['cause']}: {run.result['reason']}")
        elif not header.origin:
            facts.append(self._unfinished())
        return " · ".join([*facts, f"written {datetime.now():%Y-%m-%d %H:%M}"])

    def _unfinished(self) -> str:
        kinds = ("paused", "suspended", "resumed")
        latest = [event for event in self.analysis.events if event.kind in kinds][-1:]
        if latest and latest[0].kind == "paused":
            return f"paused: {latest[0].message}"
        return "not ended"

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
