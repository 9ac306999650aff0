import math

import numpy as np

from shotloop.optimizer.data import History, Observation


def test_a_new_run_empties_the_table_and_keeps_the_old_one():
    history = History(2)
    history.append(Observation(np.array([0.1, 0.2]), 3.0, context=(21.0, math.nan)))
    history.pending[1] = np.zeros(2)
    history.new_run()
    history.new_run()
    assert history.begun == history.good_count == len(history.shots) == 0
    history.append(Observation(np.array([0.5, 0.6]), 4.0, context=(22.0, 1.0)))
    (earlier,) = history.earlier
    assert earlier.shots.x.tolist() == [[0.1, 0.2]]
    assert history.shots.cost.tolist() == [4.0]
    np.testing.assert_equal(earlier.context(earlier.shots.row), [[21.0, math.nan]])
    assert history.context(history.shots.row).tolist() == [[22.0, 1.0]]
