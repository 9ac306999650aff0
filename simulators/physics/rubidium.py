"""Constants in SI units, for rubidium-87 and its D2 line."""

import math

HBAR = 1.054572e-34
BOLTZMANN = 1.380649e-23
BOHR_MAGNETON = 9.274010e-24
GRAVITY = 9.81

MASS = 1.443161e-25
WAVENUMBER = 2 * math.pi / 780.241e-9
LINEWIDTH = 2 * math.pi * 6.0666e6
RECOIL_VELOCITY = HBAR * WAVENUMBER / MASS
CROSS_SECTION = 6 * math.pi / WAVENUMBER**2  # for resonant light
SCATTERING_LENGTH = 5.3e-9
