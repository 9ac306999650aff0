"""How long the apparatus stands idle between shots, beside bluesky's time for a point.

Every shot is committed to the disk, and the trainer is kept busy. Needs `bluesky` and `ophyd`.

    python benchmarks/dead_time.py
"""

import tempfile
import time

import numpy as np
from served_daemon import ServedDaemon

from shotloop.daemon import open_log
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

RIG = """
import random, time
def shot(values, instruments=None):
    began = time.time()
    time.sleep({seconds})
    cost = sum((value - 0.3) ** 2 for value in values.values()) + random.gauss(0, 0.01)
    return dict(cost=cost, began=began, ended=time.time())
"""


def experiment(parameters):
    knobs = "".join(f"p{i} = {{ min = 0, max = 1 }}\n" for i in range(parameters))
    return f'shot.function = "rig.py:shot"\n[parameters]\n{knobs}'


def on_an_instrument(knobs, address, *, read_back):
    lines = ['shot.function = "rig.py:shot"', f'instruments.box.address = "{address}"']
    for name in knobs:
        get = f"""get = 'GET? "{name}"', """ * read_back
        lines.append(
            f"""instruments.box.quantities.{name} = {{ {get}set = 'SET "{name}",{{value}}' }}"""
        )
        lines.append(
            f'parameters.{name} = {{ min = 0, max = 1, start = 0.5, sets = "box.{name}" }}'
        )
    return "\n".join(lines)


def calls(text, seconds, shots):
    """When the user's function began and ended each shot, as it saw things itself."""
    rig = RIG.format(seconds=seconds)
    with tempfile.TemporaryDirectory() as folder, ServedDaemon(folder, text, rig=rig) as lab:
        lab.client.start(shots=shots)
        while (status := lab.client.status())["state"] != "idle":
            time.sleep(0.5)
        with open_log(status["log"]) as log:
            # The wait for the model's last word, before the confirmation, is not between shots.
            searching = ~np.strings.startswith(log.shots["source"], "confirm")
            return log.readings["began"][searching], log.readings["ended"][searching]


def bluesky_seconds_per_point(points=1000):
    from bluesky import RunEngine
    from bluesky.plans import scan
    from ophyd.sim import det, motor

    engine, began = RunEngine(), time.perf_counter()
    engine(scan([det], motor, -1, 1, points))
    return (time.perf_counter() - began) / points


def main():
    peer = 1e3 * np.median([bluesky_seconds_per_point() for _ in range(3)])
    print(f"bluesky, with no storage: {peer:.2f} ms a point")
    for parameters in (6, 63, 200):
        began, ended = calls(experiment(parameters), 0.005, 2000)
        median, worst = 1e3 * np.percentile(began[1:] - ended[:-1], [50, 99])
        print(
            f"{parameters} parameters: dead time {median:.2f} ms "
            f"({median / peer:.2f} of bluesky's), 99th percentile {worst:.2f} ms"
        )
    knobs = {f"p{i}": 0.5 for i in range(6)}
    for read_back in (True, False):
        with Bench({"box": Rig(knobs)}) as bench:
            text = on_an_instrument(knobs, bench.addresses["box"], read_back=read_back)
            began, ended = calls(text, 0.005, 500)
        median = 1e3 * np.median(began[1:] - ended[:-1])
        print(f"6 knobs over loopback, {'with' if read_back else 'no'} read-back: {median:.2f} ms")
    began, ended = calls(experiment(63), 1.0, 60)
    duty = (ended - began).sum() / (ended[-1] - began[0])
    print(f"duty cycle with 1 s shots and 63 parameters: {duty:.2%}")


if __name__ == "__main__":
    main()
