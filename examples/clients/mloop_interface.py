"""Drives an M-LOOP interface's `get_next_cost_dict`, unchanged, from a shotloop daemon.

In your script, put `optimize(interface)` in place of `create_controller(interface).optimize()`.
`shotloop init client` writes shotloop_client.py.
"""

import numpy as np
from shotloop_client import DEFAULT_BUS, Client


def optimize(interface, address=DEFAULT_BUS):
    """Returns the best setting. `params` is in the order of the experiment file."""
    with Client(address) as lab:
        lab.start()
        for shot, values in lab.settings():
            params = np.hstack(list(values.values())).astype(float)
            reply = dict(interface.get_next_cost_dict({"params": params}))
            cost, uncer, bad = (reply.pop(key, None) for key in ("cost", "uncer", "bad"))
            readings = {name: as_reading(value) for name, value in reply.items()}
            lab.tell(shot, cost, uncertainty=uncer, bad=bad, readings=readings)
        return lab.best()


def as_reading(value):
    """A reading is a number, a row, an image that fits in a message, or else a text."""
    array = np.asarray(value)
    if array.dtype.kind in "biuf" and (array.ndim < 2 or array.size <= 1_000_000):
        return array.astype(float)
    return str(value)[:4000]
