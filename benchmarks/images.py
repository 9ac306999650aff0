"""What three 16-bit megapixel images add to a shot, and the processes' memory over a long run.

python benchmarks/images.py [--shots 2000] [--seconds 0.2]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from served_daemon import ServedDaemon

from shotloop.daemon import open_log

TEXT = """
optimizer.strategy = "random"
health.watch = false
shot.function = "rig.py:shot"
parameters.x = { min = 0, max = 1 }
"""
RIG = """
import time
import numpy as np
frames = np.random.default_rng(0).poisson(400, ({images}, 1024, 1024)).astype(np.uint16)
def shot(values):
    began = time.time()
    time.sleep({seconds})
    images = {{f"frame{{i}}": frame for i, frame in enumerate(frames)}}
    return dict(images, cost=values["x"], began=began, ended=time.time())
"""


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def measure(images, shots, seconds):
    rig, marks = RIG.format(images=images, seconds=seconds), [shots // 10, shots // 2, 0.95 * shots]
    with tempfile.TemporaryDirectory() as folder, ServedDaemon(folder, TEXT, rig=rig) as lab:
        lab.client.start(shots=shots)
        while (status := lab.client.status())["state"] != "idle":
            if images and marks and status["shots"] >= marks[0]:
                marks.pop(0)
                sizes = {name: round(megabytes(pid)) for name, pid in status["processes"].items()}
                print(f"MB after {status['shots']} shots: {sizes}")
            time.sleep(0.5)
        with open_log(status["log"]) as log:
            gaps = 1e3 * (log.readings["began"][1:] - log.readings["ended"][:-1])
        median, worst = np.percentile(gaps, [50, 99])
        size = Path(status["log"]).stat().st_size / shots / 1e6
        print(
            f"{images} images: {median:.1f} ms between shots, 99th percentile {worst:.1f} ms; ",
            end="",
        )
        print(f"{size:.2f} MB a shot in the log")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=0.2)
    options = parser.parse_args()
    measure(0, 50, options.seconds)
    measure(3, options.shots, options.seconds)


if __name__ == "__main__":
    main()
