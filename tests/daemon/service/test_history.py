"""Which of a folder's logs a run learns from, and where it starts."""

from dataclasses import replace
from pathlib import Path

import pytest

from shotloop.daemon import open_log
from shotloop.daemon.bus.messages import Plan
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.records import Event, Header, RunSettings, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.run.earlier_runs import begin
from shotloop.daemon.service.storage import DataFolder
from shotloop.daemon.trainer.history import MOST_RUNS, teach

TEXT = 'shot.external = true\nparameters.x = { min = 0, max = 1, start = 0.5, units = "V" }\n'
HEADER = Header("run", {"x": {"min": 0, "max": 1, "units": "V"}}, 0.0)


def write(folder, day, x=0.25, events=(), **header):
    """Two shots, whose cost is the day."""
    folder.mkdir(parents=True, exist_ok=True)
    shots = [Shot(n, {"x": x}, float(day), started=n, finished=n + 0.5) for n in range(2)]
    name = f"run_{2000 + day}-01-01_06-00-00.h5"
    write_log(folder / name, replace(HEADER, created=day, **header), [*shots, *events])


def beginning(folder, tables, **plan):
    experiment = parse_experiment(TEXT + tables, folder)
    storage = DataFolder(experiment)
    return begin(experiment, Plan(**plan), {}, storage.persistent, storage, 1e9)


def taught(log, header, settings):
    """The costs that the optimiser gets, with None at each run's end; and the notices."""
    costs = []
    learn, new_run = lambda seen: costs.append(seen.cost), lambda: costs.append(None)
    return costs, teach(log, header, settings, learn, new_run)


def lessons(folder, tables, **plan):
    return taught(folder / "data" / "today.h5", *beginning(folder, tables, **plan)[:2])


def test_the_latest_runs_come_oldest_first_however_the_files_were_copied(tmp_path):
    for day in reversed(range(MOST_RUNS + 2)):
        write(tmp_path / "data", day)
    costs, _ = lessons(tmp_path, 'optimizer.warm_start = "recent"')
    assert costs == [cost for day in range(2, MOST_RUNS + 2) for cost in (day, day, None)]


def test_holds_other_stages_and_other_experiments_are_no_history(tmp_path):
    data = tmp_path / "data"
    write(data, 1, stage="tune")
    write(data, 2, stage="other")
    write(data, 3, name="another")
    write(data, 4, events=[Event(-1, "started", "", {"steering": {"strategy": "hold"}})])
    write(data, 5, events=[Event(0.7, "steered", "", {"strategy": "hold"})])
    costs, _ = lessons(tmp_path, 'optimizer.warm_start = "recent"\n[[stages]]')
    assert costs == [1, 1, None, 5, None]


def test_a_hold_that_skips_its_tuning_learns_from_the_stages_with_its_objective(tmp_path):
    data, held = tmp_path / "data", Event(-1, "started", "", {"steering": {"strategy": "hold"}})
    write(data, 1, stage="tune")
    write(data, 2, stage="cool", objective={"minimize": "temperature"})
    write(data, 3, stage="hold", events=[held])
    write(data, 4, stage="tune", name="another")
    stages = '[[stages]]\nshots = 9\n[[stages]]\nstrategy = "hold"'
    costs, [notice] = lessons(tmp_path, f'optimizer.warm_start = "recent"\n{stages}', stage="hold")
    assert costs == [1, 1, None] and "of 1 earlier run" in notice


def test_a_pattern_reaches_any_experiment_and_names_what_is_no_log(tmp_path):
    folder = tmp_path / "lab [2]"
    write(folder / "old", 1, name="another")
    write(folder / "old", 2, parameters={"x": {"min": 0, "max": 1, "units": "A"}})
    (folder / "old" / "notes.txt").write_text("realigned")
    (folder / "old" / "memory.json").write_text("{}")
    costs, notices = lessons(folder, 'optimizer.warm_start = ["old/*"]')
    assert costs == [1, 1, None] and len(notices) == 3
    assert "notes.txt is not an HDF5 file" in notices[0] and "has x in A" in notices[1]


def test_a_log_that_is_named_and_missing_is_refused(tmp_path):
    with pytest.raises(ValueError, match="there is no log at"):
        beginning(tmp_path, 'optimizer.warm_start = "gone.h5"')


def test_a_strategy_that_would_pool_the_days_gets_no_history(tmp_path):
    write(tmp_path / "data", 1)
    costs, [notice] = lessons(tmp_path, 'optimizer = { warm_start = "recent", strategy = "gp" }')
    assert not costs and "only from logs that are named" in notice


def test_a_log_of_the_first_release_is_a_history(tmp_path):
    path = Path(__file__).parents[1] / "log" / "format_1.h5"
    with open_log(path) as log:
        header, count = log.header, log.informative.sum()
    costs, _ = taught(tmp_path / "new.h5", header, RunSettings("auto", {}, {}, history=[str(path)]))
    assert len(costs) == count + 1 > 1


@pytest.mark.parametrize(
    ("x", "keys", "start", "words"),
    [
        (0.75, {"units": "V"}, 0.75, "at the best setting of run_2002"),
        (1.5, {"units": "V"}, 0.5, "as the file says"),
        (0.75, {"units": "mV"}, 0.5, "as the file says"),
    ],
)
def test_the_last_best_is_the_start_if_it_still_means_the_same(tmp_path, x, keys, start, words):
    write(tmp_path / "data", 1)
    write(tmp_path / "data", 2, x, parameters={"x": {"min": 0, "max": 2} | keys})
    (tmp_path / "data" / "run_2003-01-01_06-00-00.h5").write_text("damaged")
    header, settings, account = beginning(tmp_path, "optimizer.from_best = true")
    assert header.parameters["x"]["start"] == start and words in account
    assert not settings.warm_start


def test_a_knob_that_now_has_its_instruments_units_does_not_start_at_a_value_in_others(tmp_path):
    write(tmp_path / "data", 1, parameters={"x": {"min": 0, "max": 1, "units": "G"}})
    text = """
    shot.read.power = "supply.ch1.measured_power"
    objective.maximize = "power"
    instruments.supply = { driver = "rigol-dp800", address = "never opened" }
    parameters.x = { sets = "supply.ch1.current", min = 0, max = 1, start = 0.5 }
    """
    experiment = parse_experiment(text, tmp_path)
    assert DataFolder(experiment).last_best(experiment).best == {}
