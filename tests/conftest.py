import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tqc_jax.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture
def tqc():
    """Run `tqc ARGS` in this process; the result has exit_code, stdout and stderr."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def start_tqc():
    """Start `tqc ARGS` as a process in its own group, for tests that kill it or set its devices."""
    started = []

    def start(*args, **options):
        command = [Path(sys.executable).with_name("tqc"), *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
