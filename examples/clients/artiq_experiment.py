"""An ARTIQ experiment that takes a run's shots.

Put shotloop_client.py where the master's Python finds it, and your own sequence in `take_shot`.
Deleting it gracefully leaves the run open, and submitting it again carries the run on.
"""

from contextlib import suppress

from artiq.experiment import EnvExperiment, TerminationRequested, delay, kernel, ms
from shotloop_client import Client

ADDRESS = "tcp://127.0.0.1:5710"


class TuneWithShotloop(EnvExperiment):
    def build(self):
        for device in ("core", "scheduler", "cooling_dds", "pmt"):
            self.setattr_device(device)

    def run(self):
        with Client(ADDRESS) as lab, suppress(TerminationRequested):
            if lab.status()["state"] == "idle":
                lab.start()
            for shot, values in lab.settings(poll=0.1, while_waiting=self.yield_to_scheduler):
                counts = self.take_shot(float(values["frequency"]), float(values["amplitude"]))
                lab.tell(shot, -counts, readings={"counts": counts, "rid": self.scheduler.rid})
                self.set_dataset("shotloop_shot", shot, broadcast=True)
                self.yield_to_scheduler()

    def yield_to_scheduler(self):
        """Let a more urgent experiment run. `pause` raises TerminationRequested after a delete."""
        if self.scheduler.check_pause():
            self.core.comm.close()
            self.scheduler.pause()

    @kernel
    def take_shot(self, frequency, amplitude):
        self.core.reset()
        self.cooling_dds.set(frequency, amplitude=amplitude)
        delay(10 * ms)
        return self.pmt.count(self.pmt.gate_rising(20 * ms))
