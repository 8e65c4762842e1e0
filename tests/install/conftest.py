"""Headrace installed in each way that users install it, with no network. `make test-install` runs these tests."""

import shutil
import subprocess
import sys
from pathlib import PurePath

import pytest

from tests.support.environments import ROOT, Environment, outside_the_checkout

OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--check-build-dependencies")


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, env=outside_the_checkout(), capture_output=True, text=True)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def project_files():
    """What a commit of the working tree would hold."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    return [PurePath(name) for name in listed if name and (ROOT / name).exists()]


def copy(files, folder):
    """Builds leave files behind, so each gets a copy of the project. Links stay links, as in git and Docker."""
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file, follow_symlinks=False)
    return folder


def build_wheel(source, folder):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--no-cache-dir", "--wheel-dir", folder, source, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def install(folder, *what):
    environment = Environment(folder)
    run(environment.python, "-m", "pip", "install", *OFFLINE, "--no-cache-dir", "--ignore-installed", *what, cwd=folder)
    return environment


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(copy(project_files(), tmp_path_factory.mktemp("source")), tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("from_wheel"), wheel)


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    source = copy(project_files(), tmp_path_factory.mktemp("repository"))
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Copy the working tree"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *command, cwd=source)
    return install(tmp_path_factory.mktemp("from_git"), f"git+{source.as_uri()}")


@pytest.fixture(scope="session")
def editable(tmp_path_factory):
    source = copy(project_files(), tmp_path_factory.mktemp("checkout"))
    return install(tmp_path_factory.mktemp("editable"), "--editable", source)


@pytest.fixture(params=["from_wheel", "from_git", "editable"])
def installed(request):
    return request.getfixturevalue(request.param)
