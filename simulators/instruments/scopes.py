"""Oscilloscopes with an 8-bit converter, which keep their old trace until they catch a new one."""

import time
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shotloop.simulators.instruments.base import Instrument, between, one_of, show, whole
from shotloop.simulators.instruments.syntax import Command, ScpiError, block

Array = NDArray[np.float64]

_SOURCES = ("CHANnel1", "CHANnel2", "CHANnel3", "CHANnel4")


def to_levels(volts: Array, scale: float, offset: float) -> Array:
    """Volts as an InfiniiVision delivers them, at this many volts a division."""
    step = scale / KeysightInfiniiVision.codes_a_division
    return (_keysight_codes(volts, step, offset) - 128) * step + offset


def _keysight_codes(volts: Array, step: float, offset: float) -> Array:
    # Code 0 is kept for "no data".
    return np.asarray(np.clip(np.rint((volts - offset) / step) + 128, 1, 255))


class Scope(Instrument):
    """Its source gives `chN` as one voltage, or as a pair of arrays: times and volts."""

    channels = (1, 2, 3, 4)
    inputs: ClassVar = {f"ch{n}.trace": f"ch{n}" for n in (1, 2, 3, 4)}
    divisions: int
    codes_a_division: int
    header_digits: int
    offset_sign: int  # the middle of the screen is at this times the offset

    def __init__(self, delay: str, other_source: str, force: str, points: int) -> None:
        super().__init__()
        self.arming_time = 0.0  # seconds during which the status still describes the last trace
        self._armed_at: float | None = None
        self._seen_waiting = False
        self._caught: dict[int, Any] = {}
        self._defaults["points"] = self.state["points"] = points
        self.setting("CHANnel#:DISPlay", "ch{n}.enabled", True, Command.switch)
        self.setting("CHANnel#:SCALe", "ch{n}.scale", 1.0, between(5e-4, 100))
        self.setting("CHANnel#:OFFSet", "ch{n}.offset", 0.0, between(-100, 100))
        self.setting("CHANnel#:PROBe", "ch{n}.probe", 1.0, between(0.01, 1000))
        self.setting("CHANnel#:COUPling", "ch{n}.coupling", "DC", one_of("AC", "DC"))
        self.setting("TIMebase[:MAIN]:SCALe", "timebase", 1e-3, between(1e-9, 50))
        self.setting(f"TIMebase[:MAIN]:{delay}", "delay", 0.0, between(-500, 500))
        sources, slopes = one_of(*_SOURCES, other_source), one_of("POSitive", "NEGative")
        self.setting("TRIGger:EDGE:SOURce", "trigger_source", "CHAN1", sources)
        self.setting("TRIGger:EDGE:SLOPe", "trigger_slope", "POS", slopes)
        self.setting("TRIGger:EDGE:LEVel", "trigger_level", 0.0, between(-100, 100))
        self.setting("TRIGger:MODE", "trigger_mode", "EDGE", one_of("EDGE", "GLITch", "PULSe"))
        self.setting("TRIGger:SWEep", "sweep", "AUTO", one_of("AUTO", "NORMal"))
        self.setting("TIMebase:MODE", "timebase_mode", "MAIN", one_of("MAIN", "ROLL"))
        self.setting("WAVeform:SOURce", "source", "CHAN1", one_of(*_SOURCES))
        self.setting("WAVeform:FORMat", "format", "BYTE", one_of("BYTE"))
        self.on("SINGle", self._single)
        self.on("STOP", lambda command: self.press_stop())
        self.on(force, self._force)
        self.on("WAVeform:PREamble?", self._preamble)
        self.on("WAVeform:DATA?", self._data)

    @property
    def waiting(self) -> bool:
        return self._armed_at is not None and time.monotonic() >= self._armed_at

    def external_trigger(self) -> None:
        if self.waiting and self.state["trigger_mode"] == "EDGE":
            self._catch()

    def press_stop(self) -> None:
        self._armed_at = None

    def _catch(self) -> None:
        if self.waiting:
            self._armed_at = None
            self._caught = {n: self.sense(f"ch{n}") for n in self.channels}

    def vertical(self, n: int) -> tuple[float, float, float]:
        """The preamble's yincrement, yorigin and yreference."""
        raise NotImplementedError

    def codes(self, n: int, volts: Array) -> Array:
        raise NotImplementedError

    def _poll(self) -> bool:
        """Whether it is waiting. A self-triggering one does so until it has said so once."""
        if self.self_triggering and self._seen_waiting:
            self.external_trigger()
        self._seen_waiting = self.waiting
        return self._seen_waiting

    def _single(self, command: Command) -> None:
        self._armed_at = time.monotonic() + self.arming_time
        self._seen_waiting = False
        if self.state["timebase_mode"] == "ROLL":
            self._catch()

    def _force(self, command: Command) -> None:
        self.trigger()
        self._catch()

    def _horizontal(self) -> tuple[float, float]:
        span = self.divisions * self.state["timebase"]
        return span / self.state["points"], self.state["delay"] - span / 2

    def _record(self) -> range:
        """The points of the screen that hold data."""
        return range(self.state["points"])

    def _preamble(self, command: Command) -> str:
        vertical = self.vertical(int(self.state["source"][-1]))
        return ",".join(
            map(show, (0, 0, len(self._record()), 1, *self._horizontal(), 0, *vertical))
        )

    def _data(self, command: Command) -> bytes:
        n = int(self.state["source"][-1])
        if n not in self._caught or not self.state[f"ch{n}.enabled"]:
            self.complain(ScpiError(-230, "Data corrupt or stale"))
            return block(b"", self.header_digits)
        interval, start = self._horizontal()
        times = start + interval * np.array(self._record())
        signal = self._caught[n]
        volts = (
            np.interp(times, *signal) if isinstance(signal, tuple) else np.full(len(times), signal)
        )
        if self.overloaded:
            volts = volts + 1e6
        self.note("reading", f"ch{n}.trace", volts)
        return block(self.codes(n, volts).astype(np.uint8).tobytes(), self.header_digits)


class RigolDS1104Z(Scope):
    identity = "RIGOL TECHNOLOGIES,DS1104Z,SIMULATED,1.0"
    divisions = 12
    codes_a_division = 25
    header_digits = 9
    offset_sign = -1
    loses_hasty_commands = True

    def __init__(self) -> None:
        super().__init__("OFFSet", "AC", "TFORce", points=1200)
        self.setting("WAVeform:MODE", "mode", "NORM", one_of("NORMal"))
        self.setting("WAVeform:STARt", "first", 1, self._point)
        self.setting("WAVeform:STOP", "last", 1200, self._point)
        self.on("TRIGger:STATus?", lambda command: "WAIT" if self._poll() else "STOP")
        self.on("CLEar", lambda command: self._caught.clear())
        self.filled = range(1200)  # a slow record covers only part of the screen
        self._ready = True

    def _point(self, command: Command) -> int:
        return round(command.number(self.filled[0] + 1, self.filled[-1] + 1))

    def _record(self) -> range:
        return self.filled

    def _catch(self) -> None:
        super()._catch()
        self._ready = not self.worst_case

    def _data(self, command: Command) -> bytes:
        ready, self._ready = self._ready, True
        if not ready or (self.state["first"] - 1, self.state["last"]) != (
            self.filled.start,
            self.filled.stop,
        ):
            return block(b"", self.header_digits)
        return super()._data(command)

    def vertical(self, n: int) -> tuple[float, float, float]:
        step = self.state[f"ch{n}.scale"] / self.codes_a_division
        # Its origin is in codes, not volts.
        return step, round(self.state[f"ch{n}.offset"] / step), 127

    def codes(self, n: int, volts: Array) -> Array:
        step, origin, reference = self.vertical(n)
        return np.asarray(np.clip(np.rint(volts / step) + origin + reference, 0, 255))


class KeysightInfiniiVision(Scope):
    identity = "KEYSIGHT TECHNOLOGIES,DSOX1204A,SIMULATED,1.0"
    divisions = 10
    codes_a_division = 25
    header_digits = 8
    offset_sign = 1

    def __init__(self) -> None:
        super().__init__("POSition", "EXTernal", "TRIGger:FORCe", points=1000)
        self._arm_event = self._trigger_event = False
        self.setting("WAVeform:POINts", "points", 1000, whole(100, 62_500))
        self.setting("WAVeform:POINts:MODE", "points_mode", "NORM", one_of("NORMal", "RAW"))
        self.setting("WAVeform:UNSigned", "unsigned", True, Command.switch)
        self.on("AER?", self._read_arm_event)
        self.on("TER?", self._read_trigger_event)
        self.on("OPERegister:CONDition?", lambda command: "+40" if self._poll() else "+0")

    def vertical(self, n: int) -> tuple[float, float, float]:
        return self.state[f"ch{n}.scale"] / self.codes_a_division, self.state[f"ch{n}.offset"], 128

    def codes(self, n: int, volts: Array) -> Array:
        return _keysight_codes(volts, *self.vertical(n)[:2])

    def _single(self, command: Command) -> None:
        super()._single(command)
        self._arm_event = True

    def _catch(self) -> None:
        self._trigger_event |= self.waiting
        super()._catch()

    def _force(self, command: Command) -> None:
        before = self._trigger_event
        super()._force(command)
        if self.worst_case:  # a forced acquisition may count as no trigger
            self._trigger_event = before

    def _read_trigger_event(self, command: Command) -> str:
        triggered, self._trigger_event = self._trigger_event, False
        return "+1" if triggered else "+0"

    def _read_arm_event(self, command: Command) -> str:
        if not self._arm_event or (self._armed_at is not None and not self.waiting):
            return "+0"
        self._arm_event = False
        return "+1"
