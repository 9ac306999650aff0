"""Joins labscript to a shotloop daemon. Your lyse routine calls `tune`; nothing here needs editing.

Each shot carries its number in the global `shotloop_shot`, so a result cannot be misplaced.
"""

# lyse may run on an old Python, so this file keeps to what 3.8 can run.
from __future__ import annotations

import numbers
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import lyse
import numpy as np
from labscript_utils.shot_utils import get_shot_globals
from runmanager import remote
from shotloop_client import DEFAULT_BUS, BusError, Client

NUMBER, NO_NUMBER = "shotloop_shot", -1
# The daemon answers an ask that repeats its id with the same shot, until that shot is told.
# So however often a shot is analysed, and even if lyse restarts, only one is ever under way.
ASK_ID = "labscript"
POLL = 0.05
REMEMBERED_SHOTS = 1000


class Options(NamedTuple):
    routine: str
    result: str
    address: str
    key: str | None
    ignore_bad: bool
    to_globals: Callable[[dict[str, Any]], dict[str, Any]]


class Shot(NamedTuple):
    """What an analysed shot's file holds."""

    path: str
    number: int
    globals: dict[str, Any]
    results: dict[str, Any]
    sequence_length: int


class Stalled(Exception):
    """The loop cannot go on until a person has mended something."""


def tune(
    routine: str,
    result: str,
    *,
    address: str = DEFAULT_BUS,
    key: str | None = None,
    ignore_bad: bool = False,
    to_globals: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> None:
    """Report the shot that lyse is analysing, and have the next one engaged. It returns at once.

    `routine` is the analysis script, without .py, that saves `result`. With `ignore_bad`, shots
    with no result are passed over, and a setting may take a whole sequence. `to_globals` turns
    the parameters into runmanager's globals.
    """
    if not hasattr(lyse.routine_storage, "shotloop"):
        lyse.routine_storage.shotloop = Bridge()
    # A multi-shot routine is given no path.
    paths = [lyse.path] if lyse.path else list(lyse.data(n_sequences=1).get("filepath", ()))
    options = Options(routine, result, address, key, ignore_bad, to_globals)
    for path in paths if ignore_bad else paths[-1:]:
        lyse.routine_storage.shotloop.analysed.put((options, _read(path, routine)))


class Bridge:
    """Talks to the daemon and runmanager from a thread, so that a pause does not hold up lyse."""

    def __init__(self) -> None:
        self.analysed: queue.Queue[tuple[Options, Shot]] = queue.Queue()
        self._wanted: dict[int, dict[str, Any]] = {}
        """The globals of this run's shots, by number."""
        self._results_seen: set[tuple[str, str]] = set()
        self._said = ""
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            self._options, shot = self.analysed.get()
            self._said = ""
            try:
                with Client(self._options.address, key=self._options.key) as self._lab:
                    self._handle(shot)
            except Exception as error:
                why = str(error).strip().splitlines()[-1:] or [type(error).__name__]
                self._say(f"the loop has stopped: {why[0]}. Mend that, then press Engage.")

    def _handle(self, shot: Shot) -> None:
        """Waits for as long as the daemon is paused, or is away in the middle of a run."""
        reported = False
        while True:
            try:
                if not reported:
                    self._report(shot)
                    reported = True
                # A result that is waiting must not be held up by a pause.
                if self._engage_next() or not self.analysed.empty():
                    return
            except BusError as error:
                if error.code not in ("no_answer", "storage"):
                    raise
                if not self._wanted:
                    self._say(str(error))
                    # Or shots from long before would set off a daemon's first run.
                    while self.analysed.qsize() > 1:
                        self.analysed.get()
                    return
                self._say(f"{error} Still trying.")
            time.sleep(POLL)

    def _report(self, shot: Shot) -> None:
        routine, result = source = self._options.routine, self._options.result
        if result in shot.results:
            self._results_seen.add(source)
        elif source not in self._results_seen and not self._options.ignore_bad:
            if self._lab.status()["state"] == "idle":
                return
            # More likely a wrong name than a failed fit, and every shot would count as bad.
            saved = ", ".join(shot.results) or "nothing"
            raise Stalled(f"{routine}.py has never saved {result!r}; this time it saved {saved}")
        if shot.number != NO_NUMBER and shot.number not in self._wanted:
            self._ask()
        if (wanted := self._wanted.get(shot.number)) is None:
            return
        fired: Any = shot.globals
        if changed := [k for k, v in wanted.items() if not np.array_equal(fired.get(k), v)]:
            self._say(f"{shot.path} does not count: {changed[0]} is not as in shot {shot.number}")
        elif shot.sequence_length > 1 and not self._options.ignore_bad:
            raise Stalled(_is_a_scan(shot.sequence_length))
        else:
            self._tell(shot)

    def _tell(self, shot: Shot) -> None:
        result = self._options.result
        value = shot.results.get(result)
        bad = value is None or (_is_numeric(value) and not np.isfinite(value).any())
        if bad and self._options.ignore_bad:
            print(f"shotloop: shot {shot.number} has no {result} yet")
            return
        readings: dict[str, Any] = {
            name: item
            for name, item in shot.results.items()
            if _is_numeric(item) and 0 < len(name) <= 100 and name.isprintable() and "/" not in name
        }
        readings = {"file": shot.path, **readings, **({} if bad else {result: value})}
        stated = readings.get(f"u_{result}")
        uncertainty = stated if isinstance(stated, numbers.Real) and not stated < 0 else None
        try:
            told = self._lab.tell(shot.number, uncertainty=uncertainty, readings=readings, bad=bad)
        except BusError as error:
            if error.code not in ("conflict", "unknown_shot"):
                raise
            print(f"shotloop: this analysis does not count: {error}")
        else:
            if told["counted"]:
                outcome = f"is bad, with no {result}" if bad else f"gave {result} = {value}"
                print(f"shotloop: shot {shot.number} {outcome}")

    def _ask(self) -> Any:
        answer = self._lab.call("ask", id=ASK_ID)
        if answer["shot"] is not None:
            self._wanted[answer["shot"]] = self._globals(answer["values"], answer["shot"])
            self._wanted.pop(answer["shot"] - REMEMBERED_SHOTS, None)
        return answer

    def _engage_next(self) -> bool:
        """False if there is no shot to be had yet."""
        answer = self._ask()
        if answer["shot"] is not None:
            if not _is_in_runmanager(wanted := self._wanted[answer["shot"]]):
                remote.set_globals(wanted)
                _check_runmanager(allow_scan=self._options.ignore_bad)
                remote.engage()
        elif answer["state"] != "idle":
            return False
        elif self._wanted:
            self._wanted.clear()
            best = answer["values"]
            remote.set_globals(self._globals(best, NO_NUMBER) if best else {NUMBER: NO_NUMBER})
            why = answer["best"]["unmet"] if answer["best"] else "no best setting was found"
            held = "the best setting" if best else f"its last setting, as {why}"
            print(f"shotloop: the run is over ({answer['reason']}); runmanager has {held}")
        return True

    def _globals(self, values: dict[str, Any], number: int) -> dict[str, Any]:
        mapped = self._options.to_globals(_literal(values))
        # The number goes last, so that it is not set if another global cannot be.
        return {**_literal(mapped), NUMBER: number}

    def _say(self, message: str) -> None:
        if message != self._said:
            self._said = message
            print(f"shotloop: {message}", file=sys.stderr)


def _read(path: str, routine: str) -> Shot:
    run, shot_globals = lyse.Run(path, no_write=True), get_shot_globals(path)
    try:
        results = run.get_attrs(f"results/{routine}")
    # lyse raises a bare Exception for a routine that has saved nothing.
    except Exception as error:
        if type(error) is not Exception:
            raise
        results = {}
        if not lyse.path:
            # lyse's table lists a shot on arrival, which may be before its analysis.
            shot_globals.pop(NUMBER, None)
    number = shot_globals.get(NUMBER)
    number = int(number) if isinstance(number, numbers.Integral) else NO_NUMBER
    return Shot(path, number, shot_globals, results, run.get_attrs("/").get("n_runs", 1))


def _is_numeric(value: Any) -> bool:
    return np.size(value) > 0 and np.asarray(value).dtype.kind in "biuf"


def _literal(value: Any) -> Any:
    """runmanager is sent a value's repr, and takes a list or an array for a scan."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {name: _literal(item) for name, item in value.items()}
    return tuple(map(_literal, value)) if isinstance(value, (list, tuple)) else value


def _is_in_runmanager(wanted: dict[str, Any]) -> bool:
    present = remote.get_globals(raw=True)
    for name, value in wanted.items():
        before, found, after = present.get(name, "").partition(repr(value))
        # runmanager keeps the comment that followed the old value.
        if before or not found or after.lstrip()[:1] not in ("", "#"):
            return False
    return True


def _check_runmanager(*, allow_scan: bool) -> None:
    """`engage` returns normally whatever goes wrong."""
    # This goes first, as it waits for runmanager to take in the new values.
    count = remote.n_shots()
    if remote.error_in_globals():
        raise Stalled("a global in runmanager has an error")
    if not remote.get_run_shots():
        raise Stalled("'Run shot(s)' is not ticked in runmanager")
    if count != 1 and not (allow_scan and count):
        raise Stalled(_is_a_scan(count))


def _is_a_scan(count: int) -> str:
    return f"runmanager makes {count} shots of one setting, as a global is a list or an array"
