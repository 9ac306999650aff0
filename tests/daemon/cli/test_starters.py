import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from shotloop.daemon.apparatus.shell import shell_acquire
from shotloop.daemon.cli.json_schemas import json_schema
from shotloop.daemon.cli.starters import Kind, Schema, init
from shotloop.daemon.config.load import load_experiment, parse_experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.objective.user_functions import load_function

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind is not Kind.client])
def test_each_starter_is_valid_with_and_without_its_suggestions(tmp_path, kind):
    init(kind, tmp_path)
    experiment = load_experiment(tmp_path / "experiment.toml")
    assert experiment.shot.kind == kind
    uncommented = re.sub(r"^# (\[[\w.]+\]$|\w+ = )", r"\1", experiment.text, flags=re.MULTILINE)
    assert parse_experiment(uncommented, tmp_path).stop.duration == 3600
    jsonschema.validate(tomllib.loads(uncommented), json_schema("experiment"))
    with pytest.raises(InputError, match="exists"):
        init(kind, tmp_path)


def test_the_starters_programs_take_a_shot(tmp_path):
    best = {"detuning": -17.0, "gradient": 14.0}
    init(Kind.function, tmp_path / "function.toml")
    init(Kind.command, tmp_path / "command.toml")
    function = load_function(load_experiment(tmp_path / "function.toml").shot.function, tmp_path)
    assert function(best)["atoms"] == pytest.approx(1e8, rel=0.2)
    acquire = shell_acquire(load_experiment(tmp_path / "command.toml"))
    assert acquire(0, best)["cost"] == pytest.approx(-1e8, rel=0.2)


@pytest.mark.parametrize("name", Schema)
def test_the_published_schemas_are_current(name):
    path = f"docs/schemas/{name}.schema.json"
    published = json.loads((ROOT / path).read_text(encoding="utf-8"))
    assert published == json_schema(name), f"run: shotloop schema {name} > {path}"


def test_the_schemas_accept_the_examples_and_refuse_mistakes():
    files = jsonschema.Draft202012Validator(json_schema("experiment"))
    for path in ROOT.glob("examples/*.toml"):
        files.validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not files.is_valid({"shot": {"timeot": 1}})
    requests = jsonschema.Draft202012Validator(json_schema("request"))
    assert requests.is_valid({"id": "a", "command": "tell", "shot": 17, "cost": -0.82})
    assert not requests.is_valid({"command": "tell", "cost": -0.82})
    assert not requests.is_valid({"command": "ask", "shot": 17})
