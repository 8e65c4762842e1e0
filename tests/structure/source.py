"""The product's modules and what they import, read from the source and never run."""

import ast
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
#: The folders at the top of the project that hold the product.
FOLDERS = ("producer", "consumer", "replay", "infra", "headrace")
#: Each part of the product, and its layer. A part may import itself and lower layers.
LAYERS = {"cli": 3, "studio": 3, "api": 2, "producer": 1, "consumer": 1, "replay": 1, "infra": 1, "headrace": 0}
#: Airflow runs the DAG in an environment of its own, so it is no part of the package.
AIRFLOW = ROOT / "infra" / "airflow"


@dataclass(frozen=True)
class Module:
    name: str
    #: Relative to the project's root.
    path: Path

    @property
    def folder(self):
        return next((part for part in self.name.split(".")[1:2] if part in LAYERS), "headrace")

    @cached_property
    def nodes(self):
        return list(ast.walk(ast.parse((ROOT / self.path).read_bytes())))

    @cached_property
    def imports(self):
        """The full name of all that it imports, also inside functions. `from a import b` gives `a.b`."""
        return {full_name for _, full_name in self._imported()}

    @cached_property
    def uses(self):
        """The same, and also each attribute of an imported name, such as `sys.stdout.write`."""
        aliases = dict(self._imported())
        aliases |= {top: top for top, dot, _ in (name.partition(".") for name in aliases) if dot}  # `import a.b`
        paths = (ast.unparse(node).partition(".") for node in self.nodes if isinstance(node, ast.Attribute))
        return self.imports | {f"{aliases[first]}.{rest}" for first, _, rest in paths if first in aliases}

    def _imported(self):
        package = self.name if self.path.name == "__init__.py" else self.name.rpartition(".")[0]
        for node in self.nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((alias.asname or alias.name, f"{origin}.{alias.name}") for alias in node.names)


@cache
def modules():
    """Each module by the name that it installs under. `rglob` does not follow the links in headrace/."""
    found = {}
    for path in sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        if not path.is_relative_to(AIRFLOW):
            relative = path.relative_to(ROOT)
            name = ".".join(relative.with_suffix("").parts).removesuffix(".__init__")
            name = name if relative.parts[0] == "headrace" else f"headrace.{name}"
            found[name] = Module(name, relative)
    return found


def prefixes(name):
    """`a.b.c` gives `a.b.c`, `a.b` and `a`."""
    while name:
        yield name
        name = name.rpartition(".")[0]


def within(name, *packages):
    return not set(packages).isdisjoint(prefixes(name))


@cache
def graph():
    """For each module, the product's modules that it imports."""
    return {
        name: {next(filter(modules().get, prefixes(one))) for one in module.imports if within(one, "headrace")} - {name}
        for name, module in modules().items()
    }
