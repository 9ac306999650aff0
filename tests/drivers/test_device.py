"""A plain Python class as an instrument."""

import ctypes
import threading
import time

import numpy as np
import pytest

from shotloop.drivers import InstrumentError, WrongInstrument
from shotloop.drivers.device import Device, DeviceOptions
from shotloop.drivers.errors import Stuck


class Channel:
    def __init__(self, parent):
        self.parent, self.phase = parent, 0.0


class Synth:
    identity = "Acme 7"

    def __init__(self, serial="none"):
        self.serial, self.power, self.calls, self.threads = serial, 0, [], set()
        self.channels, self.aux = [Channel(self), Channel(self)], Channel(self)
        self.lock, self.errors = threading.Lock(), []
        self._gain, self._frame = 1, np.zeros((2, 3), np.uint16)

    def _note(self, call):
        self.calls.append(call)
        self.threads.add(threading.get_ident())
        if self.errors:
            raise self.errors.pop(0)

    def open(self):
        self._note("open")

    def close(self):
        self._note("close")

    @property
    def frame(self):
        self._note("frame")
        self._frame += 1
        return self._frame

    def get_gain(self):
        self._note("gain")
        return self._gain

    def set_gain(self, gain: int):
        self._gain = gain

    def set_level(self, level):
        self.level = level

    async def set_later(self, value):
        pass

    def nap(self, seconds=0.0):
        time.sleep(seconds)
        return seconds


def opened(**options):
    device = Device("synth", Synth, DeviceOptions(**options))
    device.open()
    return device


def test_quantities_are_found_without_calling_anything():
    device = opened(arguments={"serial": "A1"})
    assert device.object.calls == ["open"]
    access = {name: (row.readable, row.writable) for name, row in device.quantities.items()}
    assert access["frame"] == (True, False) and access["level"] == (False, True)
    assert access["gain"] == access["power"] == access["channels.1.phase"] == (True, True)
    assert device.quantities["nap"].kind == "action"
    assert not {"open", "close", "lock.acquire", "aux.parent.power", "_gain"} & access.keys()
    device.set("aux.phase", 0.5)
    assert (device.object.aux.phase, device.get("serial")) == (0.5, "A1")
    assert device.do("nap", seconds=0.001) == 0.001


def test_an_attribute_beside_a_setter_is_no_read_back():
    device = opened()
    device.set("level", 2)
    device.close()
    device.open()
    assert not device.quantities["level"].readable


def test_a_value_has_the_type_that_the_class_or_else_the_file_asks_for():
    device = opened(settings={"power": "number"}, details={"power": {"max": 1, "units": "W"}})
    device.set("gain", 3.0)
    device.set("power", 0.25)
    assert (repr(device.object._gain), device.object.power) == ("3", 0.25)
    with pytest.raises(ValueError, match="not a whole number"):
        device.set("gain", 2.5)
    with pytest.raises(ValueError, match="2 W is above the maximum"):
        device.set("power", 2)
    device.object.power = None
    with pytest.raises(InstrumentError, match="readable = false"):
        device.get("power")


def test_a_method_that_cannot_simply_be_called_is_known_for_that():
    rows = opened().quantities
    assert rows["set_gain"].needs_arguments and not rows["nap"].needs_arguments
    assert "later" not in rows


def test_an_image_keeps_its_type_and_outlives_the_camera_s_buffer():
    device = opened()
    first, second = device.get("frame"), device.get("frame")
    assert (first.dtype, first.shape, first.max(), second.max()) == (np.uint16, (2, 3), 1, 2)


def test_every_call_comes_from_one_thread():
    device = opened()
    readers = [threading.Thread(target=device.get, args=["gain"]) for _ in range(4)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    device.close()
    assert device.object.calls == ["open", *["gain"] * 4, "close"]
    assert len(device.object.threads - {threading.get_ident()}) == len(device.object.threads) == 1


@pytest.mark.parametrize("error", [OSError("gone"), SystemExit(3), KeyboardInterrupt()])
def test_any_exception_is_a_fault_and_only_a_second_one_closes_it(error):
    device = opened()
    device.object.errors += [error, error]
    for stays_open in (True, False):
        with pytest.raises(InstrumentError, match=f"synth .*reading gain: {type(error).__name__}"):
            device.get("gain")
        assert device.is_open == stays_open
    assert device.object.calls[-1] == "close"


def test_only_an_ailing_device_is_opened_again():
    device = opened()
    device.hang_up()
    assert not device.is_open and device.open() == "Acme 7"
    assert device.object.calls == ["open"]
    device.object.errors.append(OSError())
    with pytest.raises(InstrumentError):
        device.get("gain")
    device.hang_up()
    device.open()
    assert device.object.calls == ["open", "gain", "close", "open"]


def test_the_wrong_model_is_closed_again():
    device = Device("synth", Synth, DeviceOptions(model="Acme 8"))
    with pytest.raises(WrongInstrument):
        device.open()
    assert device.object.calls == ["open", "close"]


def test_a_call_that_hangs_meets_its_deadline_and_the_device_is_still_closed():
    device = opened(timeout=0.05)
    with pytest.raises(Stuck, match=r"doing nap, has not returned within 0\.05 s"):
        device.do("nap", 30)
    with pytest.raises(Stuck):
        device.set("gain", 5)
    device.close()
    assert device.object.calls == ["open", "close"] and device.object._gain == 1


def test_a_method_whose_call_runs_none_of_it_is_no_action():
    class Lazy(Synth):
        def off(self):
            yield

        async def stream(self):
            yield

        @staticmethod
        async def park():
            pass

    device = Device("lazy", Lazy, DeviceOptions())
    device.open()
    assert not {"off", "stream", "park"} & device.quantities.keys()


@pytest.mark.parametrize("verb", ["get", "do"])
@pytest.mark.parametrize(
    "wrap",
    [np.asarray, memoryview, lambda b: b, lambda b: [np.asarray(b)], lambda b: (np.asarray(b),)],
)
def test_a_buffer_that_is_filled_again_does_not_change_what_was_read(wrap, verb):
    buffer = (ctypes.c_uint16 * 2)(1, 2)

    class Camera(Synth):
        def grab(self):
            return wrap(buffer)

    device = Device("camera", Camera, DeviceOptions())
    device.open()
    frame = getattr(device, verb)("grab")
    buffer[0] = 9
    assert np.ravel(frame).tolist() == [1, 2]
