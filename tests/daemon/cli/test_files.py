"""What the commands make of the files that they are given, and which they will replace."""

import os
import subprocess
import tomllib

import pytest
from lab import SHOTLOOP

from shotloop.daemon import open_log
from shotloop.daemon.cli.options import value_of

ARCHIVE = "num_params=1\nout_params=[array([1.]), array([2.])]\nin_costs=[-1.0, -2.0]\n"
DUMP = "vocs: {variables: {x: [0, 2]}, objectives: {f: MAXIMIZE}}\ndata: {x: [1, 2], f: [1, 2]}"
CONFIG = "num_params = 1  # µs\r\nmin_boundary = [0]\r\nmax_boundary = [9]\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "x\tcost\r\n1\t-1\r\n2\t-2\r\n"),
        ("a.dat", "# gain = 3\n# x cost\n1 -1\n2 -2\n"),
        ("a.txt", "# num_params = 1\nx,cost\n1,-1\n2,-2\n"),
        ("a.txt", ARCHIVE),
        ("a.YML", DUMP),
    ],
)
def test_import_tells_the_kinds_of_file_apart(shotloop, tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    summary = shotloop("import", name, "--json")[1]
    assert (summary["shots"], summary["lowest_cost"]) == (2, -2)


def test_a_workbook_is_refused_with_what_to_do(shotloop, tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK\3\4")
    assert "save its table as CSV" in shotloop("import", "a.xlsx")[1]


def test_a_report_replaces_only_a_report(shotloop, tmp_path):
    (tmp_path / "a.csv").write_text("x,cost\n1,-1\n2,-2\n")
    shotloop("import", "a.csv")
    for name, text in {"lab.toml": "name = 'lab'", "a.html": "<!doctype html><p>mine"}.items():
        (tmp_path / name).write_text(text)
        status, said = shotloop("report", "a.h5", "--out", name)
        assert (status, (tmp_path / name).read_text()) == (2, text), said
    assert [shotloop("report", "a.h5", "--out", "b.html")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_config_that_windows_saved(shotloop, tmp_path, encoding):
    (tmp_path / "exp_config.txt").write_bytes(f"{CONFIG}param_names = ['t_µs']".encode(encoding))
    assert list(tomllib.loads(shotloop("mloop", "--print")[1])["parameters"]) == ["t_µs"]


def test_a_path_with_an_escape_in_a_config_is_refused(shotloop, tmp_path):
    (tmp_path / "exp_config.txt").write_text(CONFIG + r"interface_in_filename = 'lab\new'", "utf-8")
    status, said = shotloop("mloop", "--print")
    assert status == 2 and "interface_in_filename" in said


def test_output_in_a_code_page_without_greek(tmp_path):
    def printed(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output([SHOTLOOP, *arguments], cwd=tmp_path, env=environment)

    (tmp_path / "a.csv").write_text("Γ,cost\n1,-1\n", "utf-8")
    assert rb"\u0393" in printed("import", "a.csv")
    (tmp_path / "exp_config.txt").write_text(CONFIG + "param_names = ['Γµ']", "utf-8")
    assert list(tomllib.loads(printed("mloop", "--print").decode())["parameters"]) == ["Γµ"]


def test_a_label_on_the_command_line_stays_text():
    assert [value_of(text) for text in ("1_0", ".5", "1e3")] == ["1_0", 0.5, 1000]


WIRED = """
instruments.supply = { driver = "rigol-dp800", address = "TCPIP::192.0.2.1::5555::SOCKET" }
parameters.x = { min = 0, max = 3, sets = "supply.ch1.current" }
shot.read = { atoms = "supply.ch2.measured_voltage", monitor = "supply.ch3.measured_voltage" }
"""


@pytest.mark.parametrize(
    ("objective", "table", "expected"),
    [
        ("atoms", "x,Atoms\n1,4\n2,6", [-4, -6]),
        ("atoms", "x,cost,atoms\n1,0,4\n2,0,6", [-4, -6]),
        ("atoms / monitor", "x,atoms,monitor\n1,4,2\n2,6,2", [-2, -3]),
        ("atoms / monitor", "x,cost,atoms,monitor\n1,0,4,2\n2,0,6,2", [-2, -3]),
        ("atoms / monitor", "x,cost,atoms\n1,7,4\n2,8,6", [7, 8]),
        ("atoms / monitor", "x,atoms\n1,4\n2,6", "'monitor' is no reading"),
        ("atoms", "x,signal\n1,4\n2,6", "no column 'atoms'"),
        ("atoms", "x,atoms\nmA,V\n1,4\n2,6", "x in mA, but the experiment in A"),
        ("atoms", "x,atoms\nA,mV\n1,4\n2,6", "atoms in mV, but the experiment in V"),
    ],
)
def test_an_import_takes_the_experiment_s_objective_and_units(
    shotloop, tmp_path, objective, table, expected
):
    (tmp_path / "e.toml").write_text(f'{WIRED}objective.maximize = "{objective}"')
    (tmp_path / "t.csv").write_text(table)
    status, printed = shotloop("import", "t.csv", "--experiment", "e.toml")
    if isinstance(expected, str):
        assert (status, expected in printed) == (2, True)
        return
    is_own_cost = expected == [7, 8]
    with open_log(tmp_path / "t.h5") as log:
        assert log.cost.tolist() == expected
        assert log.header.objective == ({} if is_own_cost else {"maximize": objective})
    assert ("its own cost is used" in printed) == is_own_cost


@pytest.mark.parametrize(("name", "text"), [("a.txt", ARCHIVE), ("a.yaml", DUMP)])
def test_a_run_that_lacks_the_experiment_s_objective_keeps_its_own(shotloop, tmp_path, name, text):
    (tmp_path / "e.toml").write_text(f'{WIRED}objective.maximize = "atoms"')
    (tmp_path / name).write_text(text)
    status, found = shotloop("import", name, "--experiment", "e.toml", "--json")
    assert (status, found["lowest_cost"]) == (0, -2)
    assert "its own cost is used" in found["notes"][-1]
