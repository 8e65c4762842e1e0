"""The rules of the layout that docs/development.md describes."""

import ast
import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import distributions

import pytest

from tests.structure.source import LAYERS, ROOT, graph, modules, prefixes, within

#: These two name the API and the command for users. Nothing below the command line may import them.
ENTRANCES = ("headrace", "headrace.__main__")
#: The parts of Beam that are private although no name in them starts with an underscore.
BEAM_INTERNALS = ("apache_beam.internal", "apache_beam.runners", "apache_beam.portability")
#: Dependencies that another library imports: `zoneinfo` the time zones, and fastavro its two codecs.
LOADED_BY_OTHERS = {"tzdata", "backports-zstd", "cramjam"}
PRINTING = ("sys.stdout", "sys.stderr", "rich", "typer", "pprint.pprint", "traceback.print_exc")
SIGNAL_HANDLING = ("signal.signal", "signal.set_wakeup_fd")


def test_every_folder_is_read():
    assert {module.folder for module in modules().values()} == set(LAYERS)
    assert "headrace.spec.model" in graph()["headrace.spec"]


def test_imports_point_down_and_the_workers_do_not_import_one_another():
    wrong = [
        f"{module.path} imports {other.name}"
        for module in modules().values()
        for other in map(modules().get, graph()[module.name])
        if module.name not in ENTRANCES
        and other.folder != module.folder
        and (module.name, other.folder) != ("headrace.cli.studio", "studio")  # The command that starts it.
        and LAYERS[other.folder] >= LAYERS[module.folder]
    ]
    assert wrong == []


def test_no_module_imports_through_the_names_that_are_for_users():
    assert [
        name for name, imported in graph().items() if imported & set(ENTRANCES) and not within(name, "headrace.cli")
    ] == []


def test_the_folders_are_imported_by_their_installed_names():
    tops = set(LAYERS) - {"headrace"}
    assert [name for name, module in modules().items() if any(within(one, *tops) for one in module.imports)] == []


def test_there_is_no_import_cycle():
    try:
        graphlib.TopologicalSorter(graph()).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_the_producer_never_imports_beam_even_through_other_modules():
    routes = {name: [name] for name, module in modules().items() if module.folder == "producer"}
    waiting = list(routes)
    for name in waiting:
        # Importing a module runs its packages too.
        for other in {package for one in graph()[name] for package in prefixes(one)} - {*routes, *ENTRANCES}:
            routes[other] = [*routes[name], other]
            waiting.append(other)
    assert [routes[name] for name in routes if any(within(one, "apache_beam") for one in modules()[name].imports)] == []


def test_beams_private_api_is_used_in_one_place():
    def is_private(name):
        return within(name, *BEAM_INTERNALS) or bool(re.search(r"\._(?!_)", name))

    def private_uses(module):
        beam = [name for name in module.uses if within(name, "apache_beam")]
        # The type of an object is not known here, so beside Beam any other object's private attribute counts.
        attributes = [ast.unparse(node) for node in module.nodes if beam and isinstance(node, ast.Attribute)]
        attributes = [name for name in attributes if name not in module.uses]
        return [name for name in beam + attributes if is_private(re.sub(r"\b(self|cls)\.", "", name))]

    users = {module.path: found for module in modules().values() if (found := private_uses(module))}
    assert users
    assert {
        path: found for path, found in users.items() if not path.is_relative_to("headrace/services/beam_internals")
    } == {}


def test_the_dependencies_are_the_libraries_that_are_imported():
    def canonical(name):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()

    # Many libraries share the package `google`, so an import belongs to the library that holds its very file.
    owners = defaultdict(set)
    for library in distributions():
        name = canonical(library.name)
        for file in re.findall(r"^([\w/]+?)(?:/__init__)?\.(?:py|[\w.-]*so),", library.read_text("RECORD") or "", re.M):
            owners[file.replace("/", ".")].add(name)
    imported = {name for module in modules().values() for name in module.imports}
    foreign = {name for name in imported if not within(name, "headrace", *sys.stdlib_module_names)}
    used = {library for name in foreign for library in next(filter(None, map(owners.get, prefixes(name))), [name])}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(canonical, project["dependencies"] + project["optional-dependencies"]["studio"]))
    assert used == declared - LOADED_BY_OTHERS


def test_nothing_below_the_command_line_prints_or_handles_signals():
    def runs_as_a_process(module):
        return any(
            isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" for node in module.nodes
        )

    def noise(module):
        calls = [node for node in module.nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "print"]
        printing = [ast.unparse(call) for call in calls if "file" not in [keyword.arg for keyword in call.keywords]]
        return printing + [name for name in module.uses if within(name, *PRINTING, *SIGNAL_HANDLING)]

    library = [module for module in modules().values() if module.folder != "cli" and not runs_as_a_process(module)]
    assert {str(module.path): found for module in library if (found := noise(module))} == {}
