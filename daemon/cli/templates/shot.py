"""Takes one shot for shotloop. Put your experiment in place of the made-up atom number."""

import math
import random


def take_shot(values: dict[str, float]) -> dict[str, float]:
    """Return readings, or a cost.

    Raise shotloop.daemon.BadShot if the setting is bad, or NotReady to have it given again.
    """
    miss = ((values["detuning"] + 17) / 8) ** 2 + ((values["gradient"] - 14) / 6) ** 2
    return {"atoms": 1e8 * math.exp(-miss) * random.gauss(1, 0.02)}
