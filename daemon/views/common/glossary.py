"""Plain words for the sources that the log gives its shots."""

from collections.abc import Iterable

from shotloop.daemon.views.common.markup import Html, fold, table

SOURCES = {
    "start": "the setting that the run began from",
    "design": "spread out at the beginning, before there is a model",
    "gp": "chosen by the model of the cost, a Gaussian process",
    "readings": "chosen by models of the readings that the objective is a formula of",
    "ensemble": "chosen by the model, with neural nets correcting it",
    "quadratic": "chosen by fitted bowls, which foresaw the shots better than the process did",
    "scout": "far from the best, to look for a better region",
    "fallback": "a small step from the best, because the model had no proposal ready",
    "repeat": "the same setting again",
    "manual": "asked for by a person",
    "approach": "on the way to a setting more than the largest step away",
    "walk": "on the way to a setting more than the largest step away",
    "reference": "a known setting again, to check the apparatus",
    "retreat": "a step back to a setting that met the limits, after a shot that did not",
    "confirm-best": "a repeat of the best setting, at the end",
    "confirm-start": "a repeat of the start, at the end",
    "keep-warm": "fired in a pause, and not learned from",
    "recovery": "fired to see whether the apparatus is well again, and not learned from",
    "de": "chosen by differential evolution",
    "sann": "chosen by an ensemble of neural nets",
    "random": "drawn at random",
    "grid": "the next point of a grid",
    "rest": "at the optimum that is being held",
    "survey": "a growing step of every knob, as a hold begins",
    "probe": "a step of one knob, to measure the peak's width",
    "dither": "a small step, to follow the optimum",
    "search": "a wide step, because the signal has gone",
}


def glossary(sources: Iterable[str]) -> Html | None:
    rows = [(name, SOURCES[name]) for name in sources if name in SOURCES]
    return (
        fold("legend", "What the legend's names mean", table("facts", [], rows)) if rows else None
    )
