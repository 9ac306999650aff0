"""Long arrays cross the bus as bytes, and reach the log as they were."""

import numpy as np
import pytest

from shotloop.daemon import BusError

EXPERIMENT = """
shot.external = true
objective.minimize = "max(dark - light)"
parameters.x = { min = 0, max = 1 }
"""


def test_long_arrays_are_logged_as_they_were_and_bad_ones_refused(lab):
    client = lab.write(EXPERIMENT).serve()
    client.start()
    shot, random = client.ask()["shot"], np.random.default_rng(0)
    good = {"dtype": "uint8", "shape": [3], "base64": "AAEC"}
    for fault in (
        {"dtype": "object"},
        {"shape": [4]},
        {"shape": [-1]},
        {"shape": [10**30]},
        {"base64": "?"},
        {"dtype": "float64"},
    ):
        with pytest.raises(BusError, match="'t' is not a packed array") as refusal:
            client.tell(shot, 1.0, readings={"t": good | fault})
        assert refusal.value.code == "bad_argument"

    light = random.integers(10, 60000, (40, 50), dtype=np.uint16).T
    readings = {
        "light": light,
        "dark": light - 3,
        "trace": np.insert(random.normal(size=2000), 7, np.nan),
        "swapped": random.normal(size=4000).astype(">f4")[::2],
    }
    masked = np.ma.masked_less(np.arange(2000.0), 5)
    client.tell(shot, readings=readings | {"masked": masked, "by_hand": good})
    client.stop()
    with lab.log() as log:
        [[row]] = log.whole_rows(0)
    assert row.cost == -3
    assert row.readings["light"].dtype == np.uint16
    for name, sent in (readings | {"masked": masked.filled(np.nan), "by_hand": [0, 1, 2]}).items():
        np.testing.assert_array_equal(row.readings[name], sent)
