import contextlib
import gc
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import tqc_jax
from fem.tensors import axes
from tqc_jax.cli import main

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "reference-cases"

# Tests and the processes that they start share compiled code, apart from the user's own.
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache" / "user")
tqc_jax.cache_compiled_code()

# As the commands do: tracing makes millions of objects, and each step frees large arrays.
gc.set_threshold(200_000)
bytes(31 * 2**20)
_tests_done = itertools.count()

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
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def reference_case():
    """The image, the study and the expected curves of a folder under reference-cases."""
    return lambda name: (
        np.load(CASES / name / "image.npy"),
        tqc_jax.load_study(CASES / name / "study.toml"),
        json.loads((CASES / name / "expected.json").read_text()),
    )


@pytest.fixture(scope="session")
def equivalents():
    """An image under the 16 symmetries of the cube that keep a load's axes.

    A reflection may turn a shear into its opposite, to which J2 plasticity responds alike.
    """

    def turned(image, component):
        loaded = set(axes(component))
        images = [
            np.flip(image.transpose(order), flips)
            for order in itertools.permutations(range(3))
            if {order[axis] for axis in loaded} == loaded
            for count in range(4)
            for flips in itertools.combinations(range(3), count)
        ]
        assert len(images) == 16
        return images

    return turned


@pytest.fixture(scope="session")
def published():
    return ROOT / "experiments" / "published"


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """24 solved RVEs of the paper's study on an 8×6×5 grid. Tests copy it before they change it."""
    study = tqc_jax.load_study("paper").replace(microstructure={"shape": [8, 6, 5]})
    folder = tmp_path_factory.mktemp("tiny") / "dataset"
    return tqc_jax.make_dataset(folder, study, count=24, engine="jax", workers=1).path


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """XLA maps each piece of code apart, and aborts at Linux's limit of 65,530 maps."""
    yield
    maps = Path("/proc/self/maps")
    if next(_tests_done) % 5 == 0 and maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
