"""Python environments that borrow this one's libraries, but not its Headrace."""

import os
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Environment:
    """The libraries' folder is only put on the path, so the `.pth` file of its editable Headrace never runs."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.python = self.bin / "python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))


def outside_the_checkout():
    """This process's variables, with the checkout taken off PYTHONPATH."""
    path = [part for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if Path(part).resolve() != ROOT]
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}
