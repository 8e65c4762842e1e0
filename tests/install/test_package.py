import json
import re
import sys
import zipfile
from collections import Counter
from pathlib import Path, PurePath

from tests.install.conftest import build_wheel, copy, project_files, run
from tests.structure.source import FOLDERS
from tests.support.environments import ROOT

NOT_SHIPPED = ("infra/airflow", "infra/terraform")


def contents(wheel):
    with zipfile.ZipFile(wheel) as files:
        return [(name, files.read(name)) for name in sorted(files.namelist()) if ".dist-info/" not in name]


def shipped():
    """Where each file of the product belongs once installed: its modules, and its data such as the status page."""
    files = [file for file in project_files() if not (ROOT / file).is_symlink()]
    files = [file for file in files if not any(map(file.is_relative_to, NOT_SHIPPED)) and file.suffix != ".mk"]
    package = [file if file.parts[0] == "headrace" else "headrace" / file for file in files if file.parts[0] in FOLDERS]
    return sorted(map(str, package))


def test_the_wheel_holds_each_file_of_the_product_once_and_nothing_else(wheel):
    assert [name for name, _ in contents(wheel)] == shipped()
    assert max(Counter(content for _, content in contents(wheel) if content).values()) == 1


def test_only_one_name_is_installed_and_all_files_are_found_under_it(installed, tmp_path):
    script = """
import importlib.resources, importlib.util, json, sys
names, files = json.load(open("expected.json"))
found = {name: spec.origin for name in names if (spec := importlib.util.find_spec(name))}
paths = (file.split("/", 1) for file in files)
print(json.dumps([found, [path for top, path in paths if not (importlib.resources.files(top) / path).is_file()]]))
"""
    names = sorted({file.parts[0].partition(".")[0] for file in project_files()} - {"", "tests"})
    (tmp_path / "expected.json").write_text(json.dumps([names, shipped()]))
    found, missing = json.loads(run(installed.python, "-c", script, cwd=tmp_path))
    assert (set(found), missing) == ({"headrace"}, [])
    assert all(Path(origin).is_relative_to(tmp_path.parent) for origin in found.values())


def test_both_commands_and_the_publisher_work(installed, tmp_path):
    assert run(installed.bin / "headrace", "--version", cwd=tmp_path).startswith("headrace ")
    assert "--pending" in run(installed.bin / "replay", "--help", cwd=tmp_path)
    script = "from headrace import Publisher"
    run(installed.python, "-c", script, cwd=tmp_path)


def test_a_users_modules_may_have_the_names_of_our_folders(installed, tmp_path):
    (tmp_path / "infra").mkdir()  # With no `__init__.py`, an installed package of this name would hide it.
    for name in ("infra/network", "consumer", "replay", "cli", "api", "producer"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'user'")
    script = """
import headrace.cli, headrace.infra.provision
from headrace import Publisher
import api, cli, consumer, infra.network, producer, replay
print(*{module.OWNER for module in (api, cli, consumer, infra.network, producer, replay)})
"""
    assert run(installed.python, "-c", script, cwd=tmp_path) == "user\n"


def test_the_images_build_context_gives_the_same_wheel(wheel, tmp_path_factory):
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line and line[0] != "#"]

    def matches(pattern, path):
        return (
            path.match(pattern.removeprefix("**/")) if pattern.startswith("**/") else ("/" / path).match(f"/{pattern}")
        )

    def let_through(file):
        """As in Docker, the last rule that matches the file or a folder above it decides."""
        paths = [file, *file.parents[:-1]]
        matching = [rule for rule in rules if any(matches(rule.removeprefix("!"), path) for path in paths)]
        return not matching or matching[-1].startswith("!")

    assert not any(let_through(PurePath(name)) for name in (".env", ".headrace/services.json", "infra/terraform/x"))
    context = copy(filter(let_through, project_files()), tmp_path_factory.mktemp("context"))
    for source in re.findall(r"^COPY ([^-]\S*)", (ROOT / "Dockerfile").read_text(), re.M):
        assert (context / source).exists()
    assert contents(build_wheel(context, tmp_path_factory.mktemp("image"))) == contents(wheel)


def test_mypy_checks_a_users_script_against_the_wheel(from_wheel, tmp_path):
    (tmp_path / "script.py").write_text(
        "import headrace\n"
        "headrace.Publisher('pipeline.yaml').publish({'id': 1})\n"
        "headrace.Publisher(1.5)\n"
        "kept: str = headrace.Pipeline().load('monday.csv')[0].kept\n"
    )
    report = run(from_wheel.python, "-m", "mypy", "script.py", cwd=tmp_path, status=1)
    errors = re.findall(r"script.py:(\d+): error: .*\[(.+)\]", report)
    assert errors == [("3", "arg-type"), ("4", "assignment")]


def test_the_projects_own_mypy_run_sees_into_every_folder_and_follows_its_imports(tmp_path):
    copy(project_files(), tmp_path)
    packages = {folder: "headrace" if folder == "headrace" else f"headrace.{folder}" for folder in FOLDERS}
    for folder, package in packages.items():
        (tmp_path / folder / "number.py").write_text("NUMBER = 1\n")
        (tmp_path / folder / "mistake.py").write_text(f"from {package}.number import NUMBER\ntext: str = NUMBER\n")
    report = run(sys.executable, "-m", "mypy", cwd=tmp_path, status=1)
    assert set(re.findall(r"(\w+)/mistake.py:2: error: .*\[assignment\]", report)) == set(FOLDERS)
