"""The wheel holds everything, though its folders are mapped by hand."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("daemon", "drivers", "examples", "optimizer", "simulators", "systemd")


def test_the_wheel_has_every_file_of_the_code_folders(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        leave_out = shutil.ignore_patterns("__pycache__", "data", "clients")
        shutil.copytree(ROOT / folder, source / folder, ignore=leave_out)
    expected = {f"shotloop/{p.relative_to(source)}" for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("shotloop/")} == expected
