import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import tqc_jax

ROOT = Path(__file__).parents[1]


def test_the_tutorials_commands_run(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    shutil.copytree(ROOT / "docs" / "example", tmp_path, dirs_exist_ok=True)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-exc", "".join(blocks)], cwd=tmp_path, env=env, check=True)
    assert len(tqc_jax.open_dataset(tmp_path / "data").done) == 64
    assert tqc_jax.open_run(tmp_path / "model").metrics["test"]["max_relative_error"] < 0.05
    assert "martensite" in (tmp_path / "report" / "report.html").read_text()


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
