import numpy as np
import pytest

from shotloop.optimizer import Optimizer, Parameter


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.int8, np.uint16, np.longdouble])
def test_a_cost_of_any_numpy_type_is_taken_without_a_warning(kind):
    optimizer = Optimizer([Parameter("x", 0, 1)], "random", maximize=True)
    optimizer.tell(optimizer.ask(), kind(3), kind(1))
    assert optimizer.best().cost == pytest.approx(3)
