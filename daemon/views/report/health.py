"""The report's card on how well the apparatus and the model behaved."""

from collections.abc import Iterator

from shotloop.daemon.views.analysis.diagnostics import Diagnostics
from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.amounts import count, span
from shotloop.daemon.views.common.markup import Html, card, plot, table, tag, tile

MOST_REASONS = 10


def health(run: Analysis, diagnostics: Diagnostics) -> Html:
    plots = [
        tag("div", tag("h3", title), plot(name))
        for name, title, known in (
            ("drift", "Drift", run.drift),
            ("accuracy", "Shots that the model had not seen", run.validation),
        )
        if known
    ]
    retries = [(name, f"{total:,}", latest) for name, total, latest in diagnostics.retries]
    reasons = [(why.status, f"{why.shots:,}", why.note) for why in diagnostics.reasons]
    # While an optimum is held, drift is expected, and neither can be told from the dither.
    scatter = [] if run.is_held else [_noise(run), _drift(run)]
    return card(
        "Health",
        "",
        tag("div.tiles", *scatter, *_counts(run, diagnostics)),
        tag("div.grid", *plots),
        table("retries", ["Status", "Shots", "Why"], reasons[:MOST_REASONS]) if reasons else None,
        table("retries", ["Instrument", "Retries", "Latest fault"], retries)
        if run.attempts
        else None,
    )


def _noise(run: Analysis) -> Html:
    if (noise := run.noise) is None:
        return tile("Noise", "Too few shots", "to measure it")
    size, low, high = map(run.objective.difference, noise[:3])
    how = f"{low} to {high}, from {noise.shots:,} repeats"
    if not noise.from_repeats:
        how = f"at most {high}, from the errors in predicting {noise.shots:,} shots near it"
    return tile("Noise", size, f"of one shot at the best; {how}")


def _drift(run: Analysis) -> Html:
    drift = run.drift
    if drift and drift.size:
        given = "at a given setting" + (" and context" if run.has_context else "")
        return tile("Drift", run.objective.difference(drift.size), given)
    if any(finding.kind == "drift" for finding in run.findings):
        return tile("Drift", "Seen", "by the daemon's reference shots")
    if drift is None:
        return tile("Drift", "Too few shots", "to look for it")
    least = run.objective.difference(drift.detectable)
    return tile("Drift", "None seen", f"in the shots used; under {least} would not show")


def _counts(run: Analysis, diagnostics: Diagnostics) -> Iterator[Html]:
    if duty := diagnostics.duty:
        pace = f"of {span(duty.seconds)}; a shot every {span(duty.seconds_per_shot)}"
        yield tile("Duty cycle", f"{duty.share:.0%}", pace)
    if run.validation:
        foreseen = f"{int(1000 * max(run.validation.explained, 0)) / 10:g}%"
        yield tile("Prediction", foreseen, "of unseen shots' variance")
    bad, failed = map(run.shots.count, ("bad", "failed"))
    yield tile("Bad shots", f"{bad:,}", f"{failed:,} failed; {len(run.attempts):,} retried")
    if run.goal.limits:
        past = int(run.shots.crossed.sum())
        yield tile("Past a limit", f"{past:,}", f"of {count(len(run.shots), 'shot')}")
