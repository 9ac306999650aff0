"""The manual's examples work as they are written, and its links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from lab import SHOTLOOP

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.bus.messages import COMMANDS, Queue
from shotloop.daemon.cli.main import app
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.schema import models_in

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# What the examples leave to the reader.
READERS_PART = """
import glob, shutil
import plotly.graph_objects
plotly.graph_objects.Figure.show = lambda figure: None
shutil.copy(glob.glob("shotloop-demo/*.h5")[0], "run.h5")
"""
READERS_NAMES = """
numbers, points, costs = [0, 1], [[0.1], [0.2]], [1.0, 2.0]
measure, read_room = lambda values: 1.0, lambda: 21.0
earlier_runs = []
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_python_examples_run(tmp_path):
    demo = [SHOTLOOP, "demo", "--shots", "14", "--json"]
    subprocess.run(demo, cwd=tmp_path, check=True, capture_output=True)
    examples = [code for page in PAGES.values() for code in blocks(page, "python")]
    # These reach for an address, or for a daemon: the client's is run below.
    elsewhere = re.compile(r"192\.0\.2\.|shotloop_client|mloop_interface")
    runnable = [READERS_NAMES + code for code in examples if not elsewhere.search(code)]
    script = READERS_PART + "".join(runnable)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_smallest_file_and_the_copied_client_make_a_run(lab):
    smallest = blocks(PAGES["experiment-file.md"], "toml")[0]
    lab.write(smallest + "[stop]\nshots = 5").serve()
    assert lab.cli("init", "client").returncode == 0
    copy = lab.folder / "shotloop_client.py"
    copy.write_text(copy.read_text().replace(DEFAULT_BUS, lab.bus))
    script = "run_experiment = lambda values: (3e6, 'a.png')\n"
    script += blocks(PAGES["clients.md"], "python")[0]
    subprocess.run([sys.executable, "-c", script], cwd=lab.folder, check=True)
    assert lab.log().readings["atoms"].tolist() == [3e6] * 5


@pytest.mark.parametrize("name", PAGES)
def test_the_toml_examples_are_valid(name, tmp_path):
    (tmp_path / "camera.py").touch()
    for text in blocks(PAGES[name], "toml"):
        tables = tomllib.loads(text)
        if {"parameters", "shot"} <= tables.keys():
            parse_experiment(text, tmp_path)
        else:
            (Queue if "runs" in tables else Experiment).model_validate(tables)


@pytest.mark.parametrize("name", PAGES)
def test_links_and_commands_exist(name):
    page, commands = PAGES[name], {command.name for command in app.registered_commands}
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    used = re.findall(
        r"(?:`|^\$ |^)shotloop ([a-z][a-z-]+)(?=[^\n]*`|.* --)", page.read_text(), re.M
    )
    assert set(used) <= commands


def test_every_key_and_command_is_documented():
    def keys(model):
        for key, field in model.model_fields.items():
            yield key
            for inner in models_in(field.annotation):
                yield from keys(inner)

    def missing(words, *pages):
        text = "".join(PAGES[page].read_text() for page in pages)
        return [word for word in words if not re.search(rf"[`\[ ]{word}\b[`\]. ]", text)]

    assert missing(keys(Experiment), "experiment-file.md", "instruments.md") == []
    arguments = [key for model in COMMANDS.values() for key in keys(model)]
    assert missing([*COMMANDS, *arguments], "protocol.md") == []
