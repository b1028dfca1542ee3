import subprocess
import sys

import pytest

from tqc_jax import InputError
from tqc_jax.files.locks import contents, exclusive

HOLD = """
import pathlib, sys
from tqc_jax.files.locks import exclusive
with exclusive(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_a_lock_holds_against_another_process_and_ends_when_that_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another process is writing"), exclusive(tmp_path):
            pass
        holder.kill()
    with exclusive(tmp_path):
        assert contents(tmp_path) == []
