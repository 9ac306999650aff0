"""A run explained: one HTML file that needs no network, or figures for a notebook."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.views.analysis.diagnostics import diagnostics_of
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.warnings import warnings_of
from shotloop.daemon.views.common.amounts import count, when
from shotloop.daemon.views.common.cost_figure import cost_panel, drawn_rows
from shotloop.daemon.views.common.markup import Html, card, fold, join, table, tag
from shotloop.daemon.views.common.series import MOST_READINGS
from shotloop.daemon.views.common.shot_details import shot_details, single_values
from shotloop.daemon.views.common.timeline import timeline
from shotloop.daemon.views.report import sections
from shotloop.daemon.views.report.figures import figures_of
from shotloop.daemon.views.report.front import front_card
from shotloop.daemon.views.report.limits import readings_at_best
from shotloop.daemon.views.report.page import page, save_page
from shotloop.daemon.views.report.scan import scan_card
from shotloop.daemon.views.report.settings import settings
from shotloop.daemon.views.report.summary import summary

if TYPE_CHECKING:
    import plotly.graph_objects as go


class Report:
    """What a live, finished or imported log says, as it stands now.

    `best` and `front` are the daemon's, for a run that goes on. `tolerance` is the share of the
    gain that tolerances are given for.
    """

    def __init__(
        self,
        log: Log | Path | str,
        best: dict[str, Any] | None = None,
        *,
        tolerance: float | None = None,
        front: Sequence[dict[str, Any]] = (),
    ) -> None:
        with nullcontext(log) if isinstance(log, Log) else open_log(log) as opened:
            self.analysis = run = Analysis(opened, best, tolerance, front)
            rows, names = drawn_rows(run.shots), single_values(opened)[:MOST_READINGS]
            self.figure_data = figures_of(run, rows)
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
        run, figures = self.analysis, self.figure_data
        answer = front_card(run, figures) if run.goal.trade_off else summary(run)
        return {
            "summary": join(scan_card(run, figures), answer, readings_at_best(run), settings(run)),
            "explanation": sections.explanation(run, self.diagnostics, self.figure_data),
        }

    def html(self) -> str:
        run, parts = self.analysis, self.parts()
        shots = card("Shots", "", cost_panel(run.shots, run.objective)) if len(run.shots) else None
        top = join(sections.warnings(self.warnings), parts["summary"])
        body = join(top, shots, parts["explanation"], self._record())
        return page(run.header.name, self._facts(), body, self.figure_data, self._details)

    def save(self, path: Path | str) -> None:
        save_page(self.html(), Path(path))

    def _facts(self) -> list[str]:
        run, header = self.analysis, self.analysis.header
        knobs = sum(getattr(item, "knots", 1) for item in run.space.parameters)
        facts = [count(len(run.shots), "shot"), count(knobs, "knob")]
        if knobs > len(header.parameters):
            facts[-1] += f" in {count(len(header.parameters), 'parameter')}"
        if header.stage:
            facts.insert(0, f"stage {header.stage}")
        if header.continues:
            facts.append(f"continues {header.continues}")
        if header.simulation:
            facts.append("a simulated apparatus")
        if header.origin:
            facts.append(f"from {Path(header.origin).name}")
        else:
            facts.append(f"began {when(header.created)}")
        if run.result:
            facts.append(f"{run.result['cause']}: {run.result['reason']}")
        elif not header.origin:
            facts.append(self._unfinished())
        return facts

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
