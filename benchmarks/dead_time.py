"""How long the apparatus stands idle between shots, beside bluesky's time for a point.

    python benchmarks/dead_time.py [--peer-python PYTHON]

Every shot is committed to the disk, and the trainer is kept busy. PYTHON has bluesky and ophyd.
"""

import argparse
import subprocess
import time

import numpy as np
from figures import print_table
from measuring import duration
from served_daemon import ServedDaemon, knobs

from shotloop.daemon import open_log
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

SHOT = 'shot.function = "rig.py:shot"\n'
RIG = """
import random, time
import numpy as np
frames = np.random.default_rng(0).poisson(400, ({images}, 1024, 1024)).astype(np.uint16)
images = {{f"frame{{i}}": frame for i, frame in enumerate(frames)}}
def shot(values, instruments=None):
    began = time.time()
    time.sleep({seconds})
    cost = sum((value - 0.3) ** 2 for value in values.values()) + random.gauss(0, 0.01)
    return dict(images, cost=cost, began=began, ended=time.time())
"""
BLUESKY = """
import timeit
from bluesky import RunEngine
from bluesky.plans import scan
from ophyd.sim import det, motor
engine = RunEngine()
print(sorted(timeit.repeat(lambda: engine(scan([det], motor, -1, 1, 1000)), number=1, repeat=3))[1])
"""


def on_an_instrument(names, address, *, read_back):
    lines = [SHOT, f'instruments.box.address = "{address}"']
    for name in names:
        get = f"""get = 'GET? "{name}"', """ * read_back
        lines.append(
            f"""instruments.box.quantities.{name} = {{ {get}set = 'SET "{name}",{{value}}' }}"""
        )
        lines.append(
            f'parameters.{name} = {{ min = 0, max = 1, start = 0.5, sets = "box.{name}" }}'
        )
    return "\n".join(lines)


def gaps(text, shots, seconds=0.005, images=0):
    """Between shots, as the user's function saw them, and the duty cycle that they leave."""
    with ServedDaemon(text, rig=RIG.format(seconds=seconds, images=images)) as lab:
        lab.client.start(shots=shots)
        while (status := lab.client.status())["state"] != "idle":
            time.sleep(0.5)
        with open_log(status["log"]) as log:
            # The wait for the model's last word, before the confirmation, is not between shots.
            searching = ~np.strings.startswith(log.shots["source"], "confirm")
            began, ended = log.readings["began"][searching], log.readings["ended"][searching]
    duty = (ended - began).sum() / (ended[-1] - began[0])
    median, worst = map(duration, np.percentile(began[1:] - ended[:-1], [50, 99]))
    return median, worst, f"{duty:.2%}" if seconds > 0.1 else ""


def rows(peer):
    if peer:
        thousand = float(subprocess.check_output([peer, "-c", BLUESKY]))
        yield "bluesky, with no storage, for a point", duration(thousand / 1000), "", ""
    for count in (6, 63, 200):
        yield f"{count} parameters", *gaps(SHOT + knobs(count), 2000)
    yield "63 parameters and 1 s shots", *gaps(SHOT + knobs(63), 50, seconds=1)
    state = {f"p{i}": 0.5 for i in range(6)}
    for read_back, what in ((True, "over loopback"), (False, "that cannot be read back")):
        with Bench({"box": Rig(state)}) as bench:
            text = on_an_instrument(state, bench.addresses["box"], read_back=read_back)
            yield f"6 knobs on an instrument {what}", *gaps(text, 500)
    yield "Three 16-bit megapixel images, and 0.2 s shots", *gaps(SHOT + knobs(6), 100, 0.2, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    header = ["With", "Dead time, median", "99th percentile", "Duty cycle"]
    print_table(header, rows(parser.parse_args().peer_python))
