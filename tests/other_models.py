"""Simulated models that differ from their family's usual one, to try the drivers' model limits."""

from shotloop.simulators.instruments.generators import Keysight33522B, RigolDG1062Z
from shotloop.simulators.instruments.meters import Keysight34465A
from shotloop.simulators.instruments.srs import SG384
from shotloop.simulators.instruments.supplies import KeysightE36313A


class Keysight33511B(Keysight33522B):
    identity = "Agilent Technologies,33511B,SIMULATED,1.0"
    channels = (1,)
    highest, fastest = 20e6, 160e6


class RigolDG1032Z(RigolDG1062Z):
    identity = "Rigol Technologies,DG1032Z,SIMULATED,1.0"
    highest = 30e6


class Keysight34461A(Keysight34465A):
    identity = "Keysight Technologies,34461A,SIMULATED,1.0"

    def store(self, name, value):
        super().store(name, 0.2 if name == "voltage_nplc" and 0.02 < value < 0.2 else value)


class KeysightE36311A(KeysightE36313A):
    identity = "Keysight Technologies,E36311A,SIMULATED,1.0"

    def __init__(self, load=1.0):
        super().__init__(load)
        self.limits = {"voltage": (6.18, 25.75, -25.75), "current": (5.15, 1.03, 1.03)}


class SG386(SG384):
    identity = "Stanford Research Systems,SG386,SIMULATED,ver1.0"
    highest = 6.075e9
