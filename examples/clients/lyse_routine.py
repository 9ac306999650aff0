"""A single-shot lyse routine for labscript. UNTRIED in a real lyse and runmanager.

Put it after your analysis, with shotloop_client.py beside it. In runmanager, make a global for
each parameter and one called shotloop_shot, set to -1. Then `shotloop start`, and engage one shot.
"""

import lyse
from runmanager import remote
from shotloop_client import BusError, Client

ADDRESS = "tcp://127.0.0.1:5710"
# The analysis script, without .py, and the result that it saves. More of it is better.
ROUTINE, RESULT = "fit_cloud", "atoms"

run = lyse.Run(lyse.path)
# The number travels in the shot's own file, so a late or repeated analysis cannot be misplaced.
shot = int(run.get_globals()["shotloop_shot"])

with Client(ADDRESS) as lab:
    is_news = True
    if shot >= 0:
        signal = float(run.get_result(ROUTINE, RESULT))
        try:
            told = lab.tell(shot, -signal, readings={RESULT: signal, "file": lyse.path})
            is_news = told["counted"]
        except BusError as error:
            if error.code not in ("conflict", "unknown_shot"):
                raise
            is_news = False
    if is_news:
        # This waits through a pause, and gives nothing once the run is over.
        following = next(lab.settings(), None)
        if following:
            remote.set_globals({**following[1], "shotloop_shot": following[0]})
            remote.engage()
        elif shot >= 0:
            best = lab.best()
            remote.set_globals({**(best["values"] if best else {}), "shotloop_shot": -1})
