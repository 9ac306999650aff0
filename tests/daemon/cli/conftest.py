import json
import sys

import pytest

from shotloop.daemon.cli.main import main


@pytest.fixture
def shotloop(monkeypatch, capsys, tmp_path):
    """Runs the program in this process. Gives the exit status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["shotloop", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        if (status := ended.value.code) == 2:
            # Bad input is explained on standard error, where a script will not take it for data.
            return status, err
        return status, json.loads(out) if "--json" in arguments and out else out + err

    return run
