"""Fills in the systemd files, laid out as they go under /etc."""

import math
import re
import shlex
import shutil
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

from shotloop.daemon.bus.access import split_address
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.log.journal import SUFFIX

SERVICE_USER = "shotloop"
# For Python to start on a busy computer, and for the daemon to close its log.
STOP_MARGIN = 60

_DAY = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_TIME = re.compile(rf"({_DAY}((,|\.\.){_DAY})* )?([01]?[0-9]|2[0-3]):[0-5][0-9]")
_PLACES = {
    "shotloop@.service": "systemd/system/shotloop@.service",
    "shotloop-retune@.service": "systemd/system/shotloop-retune@.service",
    "shotloop-retune@.timer": "systemd/system/shotloop-retune@.timer",
    "sysusers.conf": "sysusers.d/shotloop.conf",
    "tmpfiles.conf": "tmpfiles.d/shotloop.conf",
    "udev.rules": "udev/rules.d/70-shotloop.rules",
}


def shared_files() -> dict[str, str]:
    """The files that all experiments on a computer share, by their place under /etc."""
    return {place: _fill(template) for template, place in _PLACES.items()}


@dataclass(frozen=True)
class Instance:
    """One experiment as a service. `config` and `also_writable` are absolute."""

    config: Path
    experiment: Experiment
    user: str = SERVICE_USER
    also_writable: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][\w.-]{0,31}", self.user, re.ASCII):
            raise InputError(f"{self.user!r} is not the name of an account")
        data = self.experiment.data_folder.resolve()
        if self.user == SERVICE_USER and self.config.is_relative_to(data):
            raise InputError(
                f"the service would take over {data}, which holds the experiment file too; "
                "give `data` a folder of its own, or give your own account as --user"
            )

    @property
    def unit(self) -> str:
        named = "name" in self.experiment.model_fields_set
        name = self.experiment.name if named else self.config.stem
        return f"shotloop@{re.sub(r'[^A-Za-z0-9_.-]', '_', name)}.service"

    @property
    def writable(self) -> list[Path]:
        experiment = self.experiment
        folders = [experiment.data_folder, *self.also_writable]
        if exchange := experiment.shot.files:
            folders += [experiment.path(name).parent for name in (exchange.input, exchange.output)]
        return list(dict.fromkeys(folder.resolve() for folder in folders))

    def drop_in(self) -> dict[str, str]:
        experiment = self.experiment
        needed = [executable(), self.config, *self.writable]
        in_tmp = any(path.is_relative_to(tmp) for path in needed for tmp in ("/tmp", "/var/tmp"))
        # An instrument may have to be given up on, and reached afresh, before the ramp can begin.
        seconds = STOP_MARGIN + 2 * (experiment.io_allowance + experiment.longest_ramp)
        seconds += experiment.daemon.safe_timeout
        text = _fill(
            "experiment.conf",
            config=_quoted(self.config).replace("$", "$$"),
            user=self.user,
            # The slash keeps a final space or backslash from meaning something else.
            folder=_literal(experiment.folder) + "/",
            mounts=" ".join(map(_quoted, self.writable)),
            writable=" ".join(_quoted(folder, optional=True) for folder in self.writable),
            private_tmp="no" if in_tmp else "yes",
            stop_seconds=str(math.ceil(seconds)),
        )
        return {f"systemd/system/{self.unit}.d/experiment.conf": text}

    def commands(self) -> list[str]:
        """What root must run, once the shared files are in place, to start this service."""
        data = self.experiment.data_folder.resolve()
        # Not recursive: the folder may hold much that is not ours.
        owned = [data, *sorted(data.glob(f"*{SUFFIX}*"))]
        commands = [
            ["mkdir", "-p", *map(str, self.writable)],
            ["chown", self.user, *map(str, owned)],
        ]
        if (keys := self.experiment.daemon.keys) and self.user == SERVICE_USER:
            folder = self.experiment.path(keys)
            commands.append(["chgrp", "-R", SERVICE_USER, str(folder)])
            commands.append(["chmod", "g+r", str(folder / "server.json")])
        commands.append(["systemctl", "enable", "--now", self.unit])
        return [shlex.join(command) for command in commands]

    def closed_folders(self) -> list[Path]:
        """Folders on the way to what the service needs that its account cannot enter."""
        if self.user != SERVICE_USER:
            return []
        needed = [executable(), Path(sys.executable).resolve(), self.config, *self.writable]
        folders = {folder for path in needed for folder in path.parents if folder.exists()}
        return sorted(folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH)


@dataclass(frozen=True)
class Timer:
    """An instance's daily re-tune. `key` is absolute."""

    instance: Instance
    time: str
    key: Path | None

    def __post_init__(self) -> None:
        if not _TIME.fullmatch(self.time):
            raise InputError(f"--daily should be like 06:30 or 'Mon..Fri 06:30', not {self.time!r}")
        if self.instance.experiment.daemon.keys and self.key is None:
            raise InputError(
                "the bus needs a key, so the timer does too; make one with `shotloop keys`, "
                "and give it as --key"
            )

    @property
    def _name(self) -> str:
        return self.instance.unit.replace("@", "-retune@", 1).removesuffix(".service")

    def drop_ins(self) -> dict[str, str]:
        host, port = split_address(self.instance.experiment.daemon.bus)
        if host.version == 4:
            shown = "127.0.0.1" if host.is_unspecified else str(host)
        else:
            shown = "[::1]" if host.is_unspecified else f"[{host}]"
        variables = [f"SHOTLOOP_BUS=tcp://{shown}:{port}"]
        variables += [f"SHOTLOOP_KEY={self.key}"] if self.key else []
        environment, place = " ".join(map(_quoted, variables)), f"systemd/system/{self._name}"
        return {
            f"{place}.service.d/retune.conf": _fill(
                "retune.conf", user=self.instance.user, environment=environment
            ),
            f"{place}.timer.d/daily.conf": _fill("daily.conf", time=self.time),
        }

    def commands(self) -> list[str]:
        commands = [["chown", self.instance.user, str(self.key)]] if self.key else []
        commands.append(["systemctl", "enable", "--now", f"{self._name}.timer"])
        return [shlex.join(command) for command in commands]


def executable() -> Path:
    """The `shotloop` command of the Python that is running."""
    found = shutil.which("shotloop", path=Path(sys.executable).parent) or shutil.which("shotloop")
    if found is None:
        raise InputError(f"there is no `shotloop` command beside {sys.executable} or on the PATH")
    return Path(found).absolute()


def _fill(template: str, **values: str) -> str:
    text = (files("shotloop.systemd") / template).read_text(encoding="utf-8")
    return Template(text).substitute(values, shotloop=_quoted(executable()))


def _literal(path: Path | str) -> str:
    if not str(path).isprintable():
        raise InputError(f"a unit file cannot hold the path {str(path)!r}; rename it")
    return str(path).replace("%", "%%")


def _quoted(path: Path | str, *, optional: bool = False) -> str:
    """One word of a unit file, by the rules of systemd.syntax(7)."""
    text = "-" * optional + _literal(path)
    if re.fullmatch(r"[\w/.%+-]+", text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
