import os

import pytest
from hypothesis import settings
from lab import Lab

# `make test-compat` sets these up and runs them.
collect_ignore = ["compat"]

# Tests share the cores with one another, and the matrices are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
# For `--hypothesis-profile random`, which walks new paths each time.
settings.register_profile("random", derandomize=False, deadline=None, max_examples=2000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def same_run_each_time(monkeypatch):
    """A run that is given no seed draws one."""
    monkeypatch.setattr("secrets.randbelow", lambda _: 0)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
