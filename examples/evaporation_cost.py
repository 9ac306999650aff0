"""The cost for evaporation.toml: minus the logarithm of the phase-space density."""

import math

PLANCK_OVER_BOLTZMANN = 4.799243e-11  # kelvin seconds


def cost(readings):
    if readings["atoms"] <= 0:
        return None  # the cloud was lost: a bad shot
    ratio = PLANCK_OVER_BOLTZMANN * readings["frequency"] / readings["temperature"]
    return -math.log10(readings["atoms"] * ratio**3)
