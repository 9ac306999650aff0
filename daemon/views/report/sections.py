"""The parts of the page that come from a log, for the report and the dashboard alike."""

from collections.abc import Iterable

from shotloop.daemon.views.analysis.coupling import Coupling
from shotloop.daemon.views.analysis.diagnostics import Diagnostics
from shotloop.daemon.views.analysis.landscape import Landscape
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.analysis.warnings import RunWarning
from shotloop.daemon.views.common.amounts import some
from shotloop.daemon.views.common.markup import Html, card, join, plot, plot_grid, prose, tag
from shotloop.daemon.views.common.shots import FEWEST_TO_FIT
from shotloop.daemon.views.common.theme import Figure
from shotloop.daemon.views.report.figures import coupling_name, importances
from shotloop.daemon.views.report.health import health
from shotloop.daemon.views.report.readings import readings_cards

_MATTER = "Which parameters matter"
_NEAREST = "Of the good shots at or nearest to the start and the best, on one colour scale."


def warnings(found: Iterable[RunWarning]) -> Html:
    return join(*(tag("p.caution", tag("strong", title), " ", prose(why)) for title, why in found))


def explanation(run: Analysis, diagnostics: Diagnostics, figures: dict[str, Figure]) -> Html:
    """Everything below the cost figure."""

    def names(kind: str) -> list[str]:
        return [name for name in figures if name.startswith(f"{kind}/")]

    def plots(kind: str, size: str) -> list[Html]:
        return [plot(name, size) for name in names(kind)]

    waveforms, traces = plots("waveform", "tall"), plots("trace", "medium")
    images, about = plots("image", "medium"), ""
    if run.landscape and any(run.landscape.waveforms.values()):
        about = (
            "Where a waveform matters, bars give each knot's share of the effect. They are faint "
            "where the shots are too few to bear out a knot alone, which then has no tolerance."
        )
    readings = join(*readings_cards(run, figures))
    # Readings that the run is about come before the model's findings.
    early = bool(run.goal.measured or run.goal.context)
    return join(
        card("Where the knobs went", "", plot_grid("knobs", knobs))
        if (knobs := names("knob"))
        else None,
        readings if early else None,
        card("Waveforms", about, tag("div.grid", *waveforms)) if waveforms else None,
        None if run.is_held or (run.unmet and not run.best) else _landscape(run, names("slice")),
        card("Traces", "", tag("div.grid", *traces)) if traces else None,
        card("Images", _NEAREST, tag("div.grid", *images)) if images else None,
        None if early else readings,
        health(run, diagnostics) if len(run.shots) or run.attempts else None,
    )


def _landscape(run: Analysis, slices: list[str]) -> Html:
    if run.is_constant:
        return card(_MATTER, f"No effect seen: every good shot had the same {run.objective.name}.")
    if run.landscape is None or not slices:
        needs = f"this needs {FEWEST_TO_FIT} good shots, at different settings and costs"
        return card(_MATTER, f"Too few shots: {needs}.")
    pairs = [
        card("Coupled pair", _about(run, pair), plot(coupling_name(rank), "tall"))
        for rank, pair in enumerate(run.couplings)
    ]
    note = (
        f"The model's {run.objective.name} as one knob moves, with a band of two standard "
        "deviations. The dot is that setting; crosses mark where bad shots are likely. A grey "
        "curve is only the model's guess: the shots show no effect of that knob on it."
    )
    if run.goal.limits:
        note += " Where it is red, a limit may be crossed."
    if run.has_context:
        note += " It is for the latest context."
    if len(run.fitted) < run.informative.sum():
        note += " The model was fitted to a sample of the shots."
    title = f"Slices through the {run.best_title.lower()} setting"
    cuts = card(title, note, plot_grid("slices", slices))
    return join(tag("div.cards", _importance(run, run.landscape), *pairs), cuts)


def _importance(run: Analysis, landscape: Landscape) -> Html:
    shares = importances(run, landscape)
    unseen = [name for name, share in shares.items() if not share]
    remarks, on = [], f" on {run.objective.name}" if run.goal.measured else ""
    if unseen and run.is_well_sampled:
        remarks.append(f"No effect seen{on}: {some(unseen, 12)}. A weak one may hide in the noise.")
    elif unseen:
        remarks.append(f"Too few shots to tell whether these matter: {some(unseen, 12)}.")
    if (
        sum(cut.pair_step > 0 for cut in landscape.slices.values()) > 1
        and run.has_tolerances
        and not run.couplings
    ):
        remarks.append("No coupling is seen between any two knobs.")
    return card(
        _MATTER,
        f"How much {run.objective.name} changes as each moves alone, over the range tried.",
        plot("importance", "tall" if run.couplings else "medium") if any(shares.values()) else None,
        tag("ul.remarks", *(tag("li", remark) for remark in remarks)),
    )


def _about(run: Analysis, pair: Coupling) -> str:
    first, second = (run.space.labels[column] for column in pair.columns)
    way = "raise" if pair.together else "lower"
    return f"When you raise {first}, {way} {second} to stay near the best."
