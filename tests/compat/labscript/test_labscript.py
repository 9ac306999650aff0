import re

import h5py
import numpy as np
import pytest
from lab import eventually

EXPERIMENT = """
optimizer.strategy = "random"
objective.maximize = "atoms"
shot.external = true
stop = {shots = 6, confirm = 0}
parameters.x = {min = 0, max = 1}
parameters.ramp = {min = 0, max = 1, knots = 4}
parameters.mode = {choices = ["a", "b # c"]}
"""
# The ramp is taken from the table that was compiled for the device, and not from the globals.
ANALYSIS = """
from pathlib import Path
import h5py, lyse

run = lyse.Run(lyse.path)
shot = run.get_globals()
with h5py.File(lyse.path, "r") as file:
    played = file["devices/intermediate_device/OUTPUTS"]["analog_out"][1:]
atoms = shot["x"] + float(played[: len(shot["ramp"])].sum())
"""
SAVE = 'run.save_results("atoms", atoms, "u_atoms", 0.25, "width", 3)\n'
PLANTED = {"RuntimeError: the fit broke", "AssertionError: held"}


def set_up(lab, suite, analysis=SAVE, config=()):
    """As the manual says, but for the daemon's address."""
    done = lab.cli("labscript", *config)
    assert done.returncode == 0, done.stderr
    routine = lab.folder / "shotloop_routine.py"
    routine.write_text(routine.read_text().replace("tune(\n", f"tune(\n    address={lab.bus!r},\n"))
    lab.write(lab.config.read_text() if config else EXPERIMENT, fit_cloud=ANALYSIS + analysis)
    suite.load_routines([lab.folder / "fit_cloud.py", routine])


def start(lab, suite):
    client = lab.serve("--start")
    suite.remote("engage()")
    return client


def hear(suite, words, times=1):
    def is_heard():
        assert set(re.findall(r"^\w*(?:Error|Exception):.*", suite.printed, re.M)) <= PLANTED
        return suite.printed.count(words) >= times

    eventually(is_heard)


def globals_of(path):
    with h5py.File(path, locking=False) as file:
        return dict(file["globals"].attrs)


def expected_atoms(log):
    return log.parameters["x"] + log.parameters["ramp"].sum(axis=1)


def test_a_waveform_is_one_shot_and_the_best_setting_is_left(lab, suite):
    set_up(lab, suite)
    # A scan that was left in the waveform's global, and a comment.
    suite.remote("set_globals({'ramp': '[(0, 1)]', 'x': '0.5  # volts'}, raw=True)")
    start(lab, suite)
    hear(suite, "the run is over")
    with lab.log() as log:
        assert (len(log), len(suite.shot_files)) == (6, 7)
        assert log.readings["file"].tolist() == list(map(str, suite.shot_files[1:]))
        for path, values in zip(suite.shot_files[1:], log.settings(), strict=True):
            fired = globals_of(path)
            assert {name: np.asarray(fired[name]).tolist() for name in values} == values
        assert -log.cost == pytest.approx(expected_atoms(log), abs=1e-5)
        assert (*set(log.shots["uncertainty"]), *set(log.readings["width"])) == (0.25, 3)
        best = log.result["best"]["values"]
    left = best | {"ramp": tuple(best["ramp"]), "shotloop_shot": -1, "spare": 1}
    assert suite.remote("get_globals()") == left


def test_a_failed_analysis_is_a_bad_shot_and_one_that_raises_waits_for_lyse(lab, suite):
    analysis = f"""
number = shot["shotloop_shot"]
if number == 4 and not Path("mended").exists():
    raise RuntimeError("the fit broke")
atoms = float("nan") if number == 2 else atoms
if number != 1:
    {SAVE}"""
    set_up(lab, suite, analysis)
    client = start(lab, suite)
    hear(suite, "RuntimeError: the fit broke")
    assert (client.status()["shots"], client.status()["pending"]) == (4, 1)
    (lab.folder / "mended").touch()
    suite.press("unpause")
    with lab.log() as log:
        assert log.shots["status"].tolist() == ["ok", "bad", "bad", "ok", "ok", "ok"]
    hear(suite, "the run is over")
    assert len(suite.shot_files) == 7


def test_shots_that_are_analysed_again_count_once_and_start_no_second_loop(lab, suite):
    analysis = 'atoms += 10 * Path("refitted").exists()\n' + SAVE
    set_up(lab, suite, analysis)
    client = lab.serve()
    client.start(shots=12)
    suite.remote("engage()")
    first = lab.more_shots(3)["shots"]
    (lab.folder / "refitted").touch()
    suite.press("analyse all again")
    # lyse may still have been at work on the latest one.
    hear(suite, "this analysis does not count", first - 1)
    hear(suite, "the run is over")
    with lab.log() as log:
        assert (len(log), len(suite.shot_files), log.attempts) == (12, 13, [])
        assert -log.cost[:first] == pytest.approx(expected_atoms(log)[:first], abs=1e-5)

    # After the run, lyse leaves runmanager to its owner.
    suite.remote("set_globals({'x': 0.125})")
    analysed = suite.printed.count("shotloop_routine.py")
    suite.press("analyse all again")
    hear(suite, "shotloop_routine.py", analysed + 13)
    assert (suite.remote("get_globals()['x']"), len(suite.shot_files)) == (0.125, 13)


def test_the_loop_outlasts_a_pause_and_restarts_of_the_daemon_and_of_lyses_worker(lab, suite):
    set_up(lab, suite, SAVE + 'assert shot["shotloop_shot"] != 7 or Path("go").exists(), "held"')
    client = lab.serve()
    client.start(shots=9)
    suite.remote("engage()")
    lab.more_shots(1)
    client.pause()
    lab.until(state="paused", pending=0)
    lab.close()
    hear(suite, "Still trying")
    lab.serve().resume()

    hear(suite, "AssertionError: held")
    suite.load_routines([lab.folder / "fit_cloud.py", lab.folder / "shotloop_routine.py"])
    (lab.folder / "go").touch()
    suite.press("unpause")
    hear(suite, "the run is over")
    with lab.log() as log:
        assert (len(log), len(suite.shot_files)) == (9, 10)
        assert -log.cost == pytest.approx(expected_atoms(log), abs=1e-5)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("set_globals({'spare': 'nonsense'}, raw=True)", "a global in runmanager has an error"),
        ("set_globals({'spare': [1, 2, 3]})", "runmanager makes 3 shots of one setting"),
        ("set_run_shots(False)", "'Run shot(s)' is not ticked"),
    ],
)
def test_what_would_stall_runmanager_is_said_and_engage_carries_on(lab, suite, fault, words):
    set_up(lab, suite)
    client = lab.serve()
    client.start(shots=2)
    client.pause()
    suite.remote("engage()")
    hear(suite, "shotloop_routine.py")
    suite.remote(fault)
    client.resume()
    hear(suite, f"the loop has stopped: {words}")
    assert len(suite.shot_files) == 1

    suite.remote("set_globals({'spare': 1, 'x': 0.987})")
    suite.remote("set_run_shots(True)")
    suite.remote("engage()")
    hear(suite, "the run is over")
    with lab.log() as log:
        assert "does not count: x is not as in shot 0" in suite.printed
        assert -log.cost == pytest.approx(expected_atoms(log), abs=1e-5)
        assert (len(log), len(suite.shot_files)) == (2, 4)


def test_no_daemon_and_a_wrong_name_are_said_and_fire_nothing(lab, suite):
    set_up(lab, suite, 'run.save_result("n_atoms", atoms)')
    suite.remote("engage()")
    hear(suite, "no daemon answered")
    client = start(lab, suite)
    hear(suite, "fit_cloud.py has never saved 'atoms'; this time it saved n_atoms")
    assert (client.status()["pending"], len(suite.shot_files)) == (0, 2)


def test_a_config_of_analysislib_mloop_runs_as_a_multi_shot_routine(lab, suite):
    (lab.folder / "mloop_config.toml").write_text("""
[ANALYSIS]
cost_key = ["average", "atoms"]
maximize = false
ignore_bad = true
groups = ["trap"]
[MLOOP]
max_num_runs = 3
controller_type = "random"
[MLOOP_PARAMS.trap]
power = {global_name = "x", min = 0, max = 1, start = 0.25}
top = {min = 0.5, max = 1, start = 0.75}
[RUNMANAGER_GLOBALS.trap]
ramp = {expr = "lambda a, b: [a, b / 2]", args = ["top", "power"]}
""")
    (lab.folder / "average.py").write_text("""
import lyse
shots = lyse.data(n_sequences=1)
mean = shots["fit_cloud", "atoms"].mean(skipna=False) if len(shots) == 2 else float("nan")
lyse.Run(shots["filepath"].iloc[-1]).save_result("atoms", float(mean))
""")
    set_up(lab, suite, 'atoms += shot["spare"]\n' + SAVE, ["mloop_config.toml"])
    multishot = [lab.folder / "average.py", lab.folder / "shotloop_routine.py"]
    suite.load_routines([lab.folder / "fit_cloud.py"], multishot)
    suite.remote("set_globals({'spare': [0, 10]})")
    start(lab, suite)
    hear(suite, "the run is over")
    with lab.log() as log:
        assert log.settings()[0] == {"power": 0.25, "top": 0.75}
        expected = 1.5 * log.parameters["power"] + log.parameters["top"] + 5
        assert log.cost == pytest.approx(expected, abs=1e-5)
        assert (len(log), len(suite.shot_files)) == (3, 8)
