"""Times import, export and the M-LOOP interfaces, and checks them against the real M-LOOP.

    python benchmarks/interchange.py [--mloop ENVIRONMENT/bin/M-LOOP] [files] [overhead] [archives]

M-LOOP needs an environment of its own, with numpy below 2.3. Both programs get the same config and
the same client.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from figures import print_table
from measuring import duration, shotloop, usage
from served_daemon import SHOTLOOP

from shotloop.daemon import open_log

# Each client notes when it got a setting, when it answered, its cost, and the setting.
CLIENT = """
import json, os, sys, time

def shot(params, began, kind):
    cost, bad = sum((x - 0.3) ** 2 for x in params), params[0] < -0.5
    if kind == "mat":
        savemat("exp_output.mat", {"cost": cost, "bad": bad, "atoms": 5.0})
    elif kind == "txt":
        with open("exp_output.txt", "w") as file:
            file.write(f"cost = {cost}\\nbad = {bad}\\natoms = 5.0\\n")
    else:
        print(f"M-LOOP_start\\ncost = {cost}\\nbad = {bad}\\natoms = 5.0\\nM-LOOP_end")
    with open("seen.jsonl", "a") as file:
        print(json.dumps([began, time.time(), None if bad else cost, params]), file=file)

kind = sys.argv[1]
if kind == "shell":
    shot(list(map(float, sys.argv[2:])), time.time(), kind)
    sys.exit()
if kind == "mat":
    from scipy.io import loadmat, savemat
name = f"exp_input.{kind}"
while True:
    time.sleep(0.002)
    if os.path.exists(name) and os.path.getsize(name):
        began = time.time()
        if kind == "mat":
            params = loadmat(name)["params"][0].tolist()
        else:
            params = list(map(float, open(name).read().replace(" ", "").strip()[14:-2].split(",")))
        os.remove(name)
        shot(params, began, kind)
"""

MLOOP_READS = """
import sys, mloop.utilities
mloop.utilities.get_dict_from_file(sys.argv[1])
"""


def write_archive(path, shots, width):
    rng = np.random.default_rng(0)
    rows = (", ".join(f"{x:.8f}" for x in rng.uniform(-1, 1, width)) for _ in range(shots))
    with path.open("w") as file:
        file.write("out_params=[")
        file.writelines(f"array([{row}]), " for row in rows)
        file.write(f"]\nnum_params={width}\nin_costs={rng.normal(size=shots).tolist()}\n")
        for key, item in {"out_type": "random", "in_uncers": 0.0, "in_bads": False}.items():
            file.write(f"{key}={[item] * shots}\n")
        file.write(f"in_extras={[{}] * shots}\nout_extras={[{}] * shots}\n")


def files(folder, mloop):
    def row(shots, width):
        archive, log, table = (folder / f"{shots}.{end}" for end in ("txt", "h5", "csv"))
        write_archive(archive, shots, width)
        used = [
            shotloop("import", archive),
            mloop and usage(Path(mloop).with_name("python"), "-c", MLOOP_READS, archive),
            shotloop("export", log, "--out", table),
            shotloop("import", table, "--force"),
        ]
        cells = (f"{duration(u.cpu)}, {u.megabytes:.0f} MB" if u else "not run" for u in used)
        return f"{shots:,} × {width}", *cells

    print_table(
        [
            "Shots × parameters",
            "Import an archive",
            "M-LOOP only reading it",
            "Export",
            "Import CSV",
        ],
        itertools.starmap(row, ((100, 5), (3000, 10), (20_000, 100))),
    )


def run(parent, program, interface, **keys):
    """One whole run. Returns its folder, and what the client saw."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "client.py").write_text(CLIENT)
    if interface == "shell":
        keys |= {"interface_type": "shell", "command": f"{sys.executable} -S client.py shell"}
        client = None
    else:
        keys["interface_file_type"] = interface
        client = subprocess.Popen([sys.executable, "client.py", interface], cwd=folder)
    keys["visualizations"] = False
    (folder / "exp_config.txt").write_text("".join(f"{k} = {v!r}\n" for k, v in keys.items()))
    try:
        subprocess.run(program, cwd=folder, capture_output=True, check=True, timeout=600)
    finally:
        if client:
            client.kill()
            client.wait()
    seen = [json.loads(line) for line in (folder / "seen.jsonl").read_text().splitlines()]
    assert len(seen) == keys["max_num_runs"], (program, len(seen))
    return folder, seen


def overhead(folder, mloop):
    """From the client's answer to its next setting. Random search keeps the model out of it."""

    def gap(program, interface, width, wait):
        if not program[0]:
            return "not run"
        keys = {"controller_type": "random", "num_params": width, "interface_wait": wait}
        _, seen = run(folder, program, interface, max_num_runs=12, **keys)
        return duration(statistics.median(b[0] - a[1] for a, b in itertools.pairwise(seen)))

    programs = (([SHOTLOOP, "mloop"], 1), ([mloop], 1), ([mloop], 0.01))
    print_table(
        ["Interface", "Parameters", "shotloop", "M-LOOP", "M-LOOP, `interface_wait = 0.01`"],
        (
            [name, width, *(gap(program, kind, width, wait) for program, wait in programs)]
            for name, kind in (("files", "txt"), ("shell", "shell"))
            for width in (2, 100)
        ),
    )


def check_log(path, seen):
    with open_log(path) as log:
        settings = np.column_stack(list(log.parameters.values()))
        np.testing.assert_allclose(settings, [shot[3] for shot in seen], atol=1e-8)
        np.testing.assert_allclose(log.cost, np.array([s[2] for s in seen], float), atol=1e-8)


def archives(folder, mloop):
    """Both programs' records must hold just what the client saw."""
    if not mloop:
        return
    for controller, interface, kind, width in (
        ("gaussian_process", "txt", "txt", 2),
        ("gaussian_process", "mat", "mat", 1),
        ("neural_net", "shell", "txt", 3),
        ("differential_evolution", "shell", "txt", 3),
        ("nelder_mead", "shell", "mat", 2),
        ("random", "shell", "txt", 1),
    ):
        keys = {"controller_type": controller, "num_params": width, "max_num_runs": 16}
        keys |= {f"{of}_archive_file_type": kind for of in ("controller", "learner")}
        keys["interface_wait"] = 0.05
        theirs, seen = run(folder, [mloop], interface, **keys)
        counts = []
        for archive in sorted(theirs.glob(f"M-LOOP_archives/*r_archive*.{kind}")):
            told = subprocess.check_output([SHOTLOOP, "import", archive, "--json"])
            counts.append(json.loads(told)["shots"])
            # A learner may be stopped before it has heard the last costs.
            check_log(json.loads(told)["log"], seen[: counts[-1]])
        assert counts[0] == len(seen)
        ours, seen = run(folder, [SHOTLOOP, "mloop"], interface, **keys)
        check_log(next(ours.glob("shotloop_data/*.h5")), seen)
        print(f"{controller}, {interface} interface, {kind} archives of {counts} shots: all agree")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (files, overhead, archives)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--mloop", help="The M-LOOP program.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.parts:
            parts[name](Path(temporary), arguments.mloop)
