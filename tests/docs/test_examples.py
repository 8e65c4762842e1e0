"""Each walk-through is typed as written. What it shows after a command must be among that command's lines, in order."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.project import HEADRACE, ROOT

pytestmark = pytest.mark.long

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/README.md"))
#: `make test` installs examples/requirements.lock here.
PACKAGES = Path(sys.prefix) / "examples"


def steps(text):
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            yield command, int(command.partition("# exits ")[2] or 0), shown


def type_in(folder, command, status, shown, patience):
    environment = os.environ | {"PATH": f"{Path(HEADRACE).parent}{os.pathsep}{os.environ['PATH']}"}
    if command.startswith("python"):
        environment["PYTHONPATH"] += f"{os.pathsep}{PACKAGES}"
    deadline = time.monotonic() + patience
    while True:
        done = subprocess.run(f"{{ {command}\n}} 2>&1", shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE)
        lines = map(str.rstrip, done.stdout.decode().splitlines())
        if done.returncode == status and all(line in lines for line in shown):
            return
        assert time.monotonic() < deadline, f"$ {command}\nexit {done.returncode}\n{done.stdout.decode()}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_walk_through_prints_what_it_says(project, name):
    p = project("", up=False)
    (p.folder / "pipeline.yaml").unlink()
    shutil.copytree(ROOT / "examples" / name, p.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".headrace"))
    walk = list(steps((p.folder / "README.md").read_text()))
    assert any(shown for _, _, shown in walk)
    background = None
    if "pandas" in (p.folder / "README.md").read_text() and not PACKAGES.is_dir():
        pytest.skip("pandas is absent: `make test` installs it")
    for command, status, shown in walk:
        if command.endswith("&"):
            background = p.start(*shlex.split(command)[1:-1])
        elif command == "kill %1":
            background.terminate()
            assert background.wait(60) == 0
        else:
            type_in(p.folder, command, status, shown, patience=90 if background else 0)
