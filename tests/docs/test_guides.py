"""Each guide is typed as written. What it shows after a command must be among that command's lines, in order.

A walk begins at each `cd`, in a fresh copy of that example. In a line of output, `…` stands for any text.
"""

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

#: `make test` installs examples/requirements.lock here.
PACKAGES = Path(sys.prefix) / "examples"


def walks():
    for guide in sorted(ROOT.glob("docs/guides/*.md")):
        typed = "".join(re.findall(r"```console\n(.*?)```", guide.read_text(), re.DOTALL))
        before, *parts = re.split(r"^\$ cd (?:examples|\.\.)/", typed, flags=re.MULTILINE)
        assert not before, f"{guide.name} does not say where its commands are typed"
        for part in parts:
            example, *steps = re.split(r"^\$ ", part, flags=re.MULTILINE)
            yield pytest.param(example.strip(), steps, id=f"{guide.stem}-{example.strip()}")


def shows(output, shown):
    lines = map(str.rstrip, output.splitlines())
    patterns = [".*".join(map(re.escape, line.split("…"))) for line in shown]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def type_in(folder, command, shown, patience):
    status = int(command.partition("# exits ")[2] or 0)
    environment = os.environ | {"PATH": f"{Path(HEADRACE).parent}{os.pathsep}{os.environ['PATH']}"}
    if command.startswith("python"):
        environment["PYTHONPATH"] += f"{os.pathsep}{PACKAGES}"
    deadline = time.monotonic() + patience
    while True:
        done = subprocess.run(f"{{ {command}\n}} 2>&1", shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE)
        if done.returncode == status and shows(done.stdout.decode(), shown):
            return
        assert time.monotonic() < deadline, f"$ {command}\nexit {done.returncode}\n{done.stdout.decode()}"
        time.sleep(1)


def test_every_example_is_used_by_one_guide():
    """Two guides in one folder would find each other's data there."""
    examples = {path.name for path in (ROOT / "examples").iterdir() if path.is_dir()}
    assert sorted(walk.values[0] for walk in walks()) == sorted(examples)


@pytest.mark.long
@pytest.mark.parametrize(("example", "steps"), list(walks()))
def test_a_guide_prints_what_it_says(project, example, steps):
    if "python notebook.py" in "".join(steps) and not PACKAGES.is_dir():
        pytest.skip("pandas is absent: `make test` installs it")
    p = project("", up=False)
    (p.folder / "pipeline.yaml").unlink()
    source = ROOT / "examples" / example
    # A reader may have typed the guide in this checkout, and .gitignore names what that leaves.
    left = (source / ".gitignore").read_text().split() if (source / ".gitignore").exists() else []
    shutil.copytree(source, p.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".headrace", *left))
    background = None
    for command, *shown in map(str.splitlines, steps):
        if command.endswith("&"):
            background = p.start(*shlex.split(command)[1:-1])
        elif command == "kill %1":
            background.terminate()
            assert background.wait(60) == 0
            background = None
        else:
            type_in(p.folder, command, shown, patience=90 if background else 0)
