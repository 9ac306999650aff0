import tracemalloc

import numpy as np

from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Shot
from shotloop.daemon.trainer.learner import Learner
from shotloop.optimizer import Parameter, Space


def test_the_trainer_lets_go_of_old_shots_readings():
    learner, held = Learner(RunGoal(), Space([Parameter("x", 0, 1)]), "auto", 0, {}), []
    tracemalloc.start()
    for number, x in enumerate(np.linspace(0, 1, 1600).tolist()):
        learner.learn(Shot(number, {"x": x}, x, readings={"row": np.full(250, x)}), None, None)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert (held[-1] - held[-500]) / 500 < 500, "a row has 2,000 bytes"
