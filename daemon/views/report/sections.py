"""The parts of the page that come from a log, for the report and the dashboard alike."""

from collections.abc import Iterable

from shotloop.daemon.views.analysis.diagnostics import Diagnostics
from shotloop.daemon.views.analysis.landscape import Coupling
from shotloop.daemon.views.analysis.run import FEWEST_TO_FIT, Analysis
from shotloop.daemon.views.analysis.warnings import RunWarning
from shotloop.daemon.views.common.amounts import amount, count, span
from shotloop.daemon.views.common.markup import Html, card, fold, join, plot, table, tag, tile

SLICES_IN_VIEW = 8
WEAK_COUPLING = 0.2


def warnings(found: list[RunWarning]) -> Html:
    return join(*(tag("p.caution", tag("strong", title), " ", text) for title, text in found))


def explanation(run: Analysis, diagnostics: Diagnostics, figures: Iterable[str]) -> Html:
    """Everything below the cost figure."""
    names = list(figures)

    def plots(kind: str, size: str) -> list[Html]:
        return [plot(name, size) for name in names if name.startswith(f"{kind}/")]

    waveforms, traces = plots("waveform", "medium"), plots("trace", "medium")
    return join(
        _landscape(run, plots("slice", "small")),
        card("Waveforms", "", tag("div.grid", *waveforms)) if waveforms else None,
        card("Traces", "", tag("div.grid", *traces)) if traces else None,
        _health(run, diagnostics) if len(run.shots) or run.attempts else None,
    )


def _landscape(run: Analysis, slices: list[Html]) -> Html:
    if run.landscape is None or not slices:
        needs = f"This needs {FEWEST_TO_FIT} good shots, at different settings and costs."
        return card("Which parameters matter", needs)
    importance = card(
        "Which parameters matter",
        "How much the cost changes as each moves alone, from its best, over the range tried.",
        plot("importance", "large"),
    )
    coupling = None
    if pair := run.landscape.coupling:
        coupling = card("Most coupled pair", _about(run, pair), plot("coupling", "large"))
    note = (
        "The model's cost as one parameter moves, with a band of two standard deviations. "
        "The dot is the best setting; crosses mark where bad shots are likely."
    )
    if len(run.fitted) < run.informative.sum():
        note += " The model was fitted to a sample of the shots."
    shown = SLICES_IN_VIEW if len(slices) > SLICES_IN_VIEW + 4 else len(slices)
    rest = slices[shown:]
    cuts = card(
        "Slices through the best setting",
        note,
        tag("div.grid.fine", *slices[:shown]),
        fold("slices", f"{len(rest)} more", tag("div.grid.fine", *rest)) if rest else None,
    )
    return join(tag("div.grid", importance, coupling), cuts)


def _about(run: Analysis, pair: Coupling) -> str:
    first, second = (run.space.labels[column] for column in pair.columns)
    if pair.strength < WEAK_COUPLING:
        return f"Even {first} and {second} are barely coupled: each can be tuned alone."
    way = "raise" if pair.together else "lower"
    return f"When you raise {first}, {way} {second} to stay in the valley."


def _health(run: Analysis, diagnostics: Diagnostics) -> Html:
    units, tiles = run.objective.units, []
    if run.noise is not None:
        how = count(len(run.repeats), "repeat") if run.noise_is_measured else "the model"
        tiles.append(tile("Noise", amount(run.noise, units, digits=2), f"of one shot, from {how}"))
    if (drift := diagnostics.drift) and drift.size:
        tiles.append(tile("Drift", amount(drift.size, units, digits=2), "over the run"))
    elif drift:
        tiles.append(tile("Drift", "none seen", "beyond the noise"))
    if duty := diagnostics.duty:
        pace = f"of {span(duty.seconds)}; a shot every {span(duty.seconds_per_shot)}"
        tiles.append(tile("Duty cycle", f"{duty.share:.0%}", pace))
    else:
        tiles.append(tile("Duty cycle", "–", "the log has too few times"))
    if accuracy := diagnostics.accuracy:
        foreseen = f"{int(1000 * max(accuracy.explained, 0)) / 10:g}%"
        tiles.append(tile("Prediction", foreseen, "of unseen shots' variance"))
    bad, failed = (int((run.shots.status == status).sum()) for status in ("bad", "failed"))
    others = f"{failed:,} failed; {len(run.attempts):,} retried"
    tiles.append(tile("Bad shots", f"{bad:,}", others))
    plots = [
        tag("div", tag("h3", title), plot(name))
        for name, title, known in (
            ("drift", "Drift", drift),
            ("accuracy", "Shots that the model had not seen", accuracy),
        )
        if known
    ]
    rows = [(name, f"{total:,}", latest) for name, total, latest in diagnostics.retries]
    retries = table("retries", ["Instrument", "Retries", "Latest fault"], rows)
    return card(
        "Health",
        "",
        tag("div.tiles", *tiles),
        tag("div.grid", *plots),
        retries if run.attempts else None,
    )
