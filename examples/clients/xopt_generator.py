"""Runs shotloop's optimiser inside Xopt 3. It needs xopt and shotloop[gest]."""

from gest_api.vocs import VOCS
from xopt import Evaluator, Xopt

from shotloop.optimizer.gest import ShotloopGenerator


def measure(point):
    return {"signal": 1 - (point["x"] - 0.3) ** 2 - (point["y"] + 0.2) ** 2}


vocs = VOCS(variables={"x": [-1, 1], "y": [-1, 1]}, objectives={"signal": "MAXIMIZE"})
study = Xopt(generator=ShotloopGenerator(vocs), evaluator=Evaluator(function=measure))
for _ in range(30):
    study.step()
print(study.generator.best())
