"""The cost for mot.toml: minus the cloud's optical depth, from the probe's trace."""

import math

PROBE_DETUNING = 4  # linewidths


def cost(readings):
    probe = readings["probe"]
    dark = probe.reduce("mean", (-500e-6, -301e-6))
    shadowed = probe.reduce("mean", (-250e-6, 49e-6)) - dark
    reference = probe.reduce("mean", (150e-6, 449e-6)) - dark
    if probe.clipped or min(shadowed, reference) <= 0:
        return None  # a bad shot
    return (1 + 4 * PROBE_DETUNING**2) * math.log(shadowed / reference)
