import json
from pathlib import Path
from typing import NamedTuple

import pytest

from sparsefeed.cli import app


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capfd):
    """Runs a command line, after writing the files given as `a_svm="..."`. It must end in `status`."""

    def run(line, status=0, **files):
        for name, text in files.items():
            Path(name.replace("_", ".")).write_bytes(text.encode() if isinstance(text, str) else text)
        with pytest.raises(SystemExit) as stop:
            app(line.split() if isinstance(line, str) else line, prog_name="sparsefeed")
        result = Result(stop.value.code, *capfd.readouterr())
        assert result.status == status, result
        return result

    return run
