#!/usr/bin/env bash
# Puts a Windows Python that runs this checkout under Wine into the given folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
windows=$1
packages=$windows/Lib/site-packages

if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -qq -y --no-install-recommends wine wine64 binutils-mingw-w64-x86-64
fi

rm -rf "$windows"
micromamba create --quiet --yes --prefix "$windows" --platform win-64 \
  --override-channels --channel conda-forge python=3.11

# pip judges markers by this system, so it would leave out colorama, and give torch CUDA for Linux.
.venv/bin/python - >"$windows/requirements.txt" <<'PYTHON'
import tomllib
with open("pyproject.toml", "rb") as file:
    needed = tomllib.load(file)["project"]["dependencies"]
print("colorama", *(name for name in needed if not name.startswith("torch")), sep="\n")
PYTHON
install() {
  .venv/bin/pip install --quiet --no-warn-conflicts --platform win_amd64 --python-version 3.11 \
    --only-binary :all: --constraint constraints.txt --target "$packages" "$@"
}
install --requirement "$windows/requirements.txt"
install --no-deps --no-compile torch
ln -sr shotloop.egg-info "$packages"
mkdir "$packages/shotloop"
ln -sr daemon drivers examples optimizer simulators systemd "$packages/shotloop"

# pydantic gets random numbers from a library that Wine 8 lacks.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' \
  >"$windows/bcryptprimitives.def"
x86_64-w64-mingw32-ld --shared --entry 0 --output "$windows/bcryptprimitives.dll" \
  "$windows/bcryptprimitives.def"
