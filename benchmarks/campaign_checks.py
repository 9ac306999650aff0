"""Holds a log against what was acknowledged, and against the simulator's own record.

Each check yields what it finds wrong.
"""

import bisect
import math

from campaign_bench import HIGH, LOW, MAX_SLEW, MAX_STEP, MAX_SUM, MIRRORS, SAFE, START, output_of

# The coarsest knob of the campaign goes to a multiple of 0.01 V.
RESOLUTION = 0.006
# A knob may stop short by 0.5% of its range, if the row then says where it was.
SHORTFALL = 0.005 * (HIGH - LOW)


def lost_shots(acknowledged, rows):
    logged = {row.number: (row.values, row.cost if row.status == "ok" else None) for row in rows}
    if len(logged) != len(rows):
        yield "a shot number was used twice"
    for number, told in acknowledged.items():
        if logged.get(number) != told:
            yield f"shot {number} was acknowledged as {told}, but logged as {logged.get(number)}"


def misattributed_shots(rows, record):
    """Each good row must be a shot that the bench fired in that time, at that setting."""
    fired = [event for event in record if event.kind == "shot"]
    times = [event.time for event in fired]
    for row in (row for row in rows if row.status == "ok"):
        during = fired[bisect.bisect(times, row.started) : bisect.bisect(times, row.finished)]
        seen = [(shot.value["values"], shot.value["readings"]["power"]) for shot in during]
        if not any(
            power == row.readings["power"] == -row.cost
            and all(_is_logged(row, name, values[name]) for name in MIRRORS)
            for values, power in seen
        ):
            yield f"shot {row.number} is not what the bench fired: {row} against {seen}"


def _is_logged(row, name, true):
    off = abs(true - row.values[name])
    read_back = row.readings.get(f"{name}.read_back", math.nan)
    return off <= RESOLUTION or (abs(true - read_back) <= RESOLUTION and off <= SHORTFALL)


def crossed_by_shots(rows):
    """The good rows are what the bench fired, so they stand for it."""
    previous = None
    for row in (row for row in rows if row.status != "failed"):
        values = row.values
        if values["mirror1_x"] + values["mirror1_y"] > MAX_SUM + 1e-9:
            yield f"shot {row.number} broke the constraint: {values}"
        for name in MIRRORS:
            if not LOW <= values[name] <= HIGH:
                yield f"shot {row.number} had {name} at {values[name]}"
            if previous and abs(values[name] - previous[name]) > MAX_STEP + 1e-9:
                yield f"shot {row.number} stepped {name} from {previous[name]} to {values[name]}"
        previous = values


def _history(record, reference, *others):
    wanted = {reference, *others}
    return [event for event in record if f"{event.instrument}.{event.quantity}" in wanted]


def overtaken_writes(record):
    """Writes that were on their way when a hand or a reset changed the knob, which no program can
    prevent: nothing was read from that instrument in between.
    """
    unseen, found = {}, []
    for event in record:
        if event.kind in ("panel", "reset"):
            unseen.setdefault(event.instrument, set()).add(event.quantity)
        elif event.kind == "asked":
            unseen.get(event.instrument, set()).discard(event.quantity)
        elif event.kind == "set" and event.quantity in unseen.get(event.instrument, ()):
            unseen[event.instrument].discard(event.quantity)
            found.append(event)
    return found


def crossed_by_writes(record):
    excused = {id(event) for event in overtaken_writes(record)}
    for name, knob in MIRRORS.items():
        then, sent, is_on = -math.inf, START, True
        for event in _history(record, knob, output_of(knob)):
            if event.kind == "asked":
                continue
            commanded = event.kind == "set" and id(event) not in excused
            if event.quantity.endswith("output"):
                if commanded and event.value and not is_on and abs(sent - SAFE) > RESOLUTION:
                    yield f"{name} was switched on at {sent}"
                is_on = event.value
                continue
            new = event.value
            # From above its bound, where a reset may leave it, a knob has to ramp down.
            if commanded and not SAFE <= new <= max(HIGH, event.before or 0):
                yield f"{name} was set to {new}"
            # A slow or clamping knob is not where it was last sent, and may be ramped from there.
            step = min(abs(new - old) for old in (sent, event.before) if old is not None)
            if commanded and step > min(MAX_STEP, MAX_SLEW * (event.time - then)) + RESOLUTION:
                yield f"{name} went from {sent} to {new} in {event.time - then:.4f} s"
            then, sent = event.time, new
        if sent != SAFE:
            yield f"{name} was left at {sent}"


def seconds_to_safe(record, moments):
    """For each (time, supplies), how soon the last of their knobs was at its safe value.

    The ramp itself, of about 50 ms, is included.
    """
    histories = {
        knob: [event for event in _history(record, knob) if event.kind != "asked"]
        for knob in MIRRORS.values()
    }
    times = {knob: [event.time for event in events] for knob, events in histories.items()}
    for moment, supplies in moments:
        arrivals = [moment]
        for knob in (knob for knob in histories if knob.startswith(tuple(supplies))):
            since = histories[knob][max(0, bisect.bisect(times[knob], moment) - 1) :]
            arrivals.append(next((e.time for e in since if e.value == SAFE), math.inf))
        yield max(arrivals) - moment
