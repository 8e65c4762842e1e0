"""From YAML text to a checked Spec, with every mistake reported under its key."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
import yaml

from headrace import limits
from headrace.errors import UsageError
from headrace.spec import model
from headrace.spec.base import Section
from headrace.spec.columns import Column, Take
from headrace.spec.environments import overlaid
from headrace.spec.message import Message
from headrace.spec.references import mistakes

SPEC_VALUES = 100_000


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text for the model to type, so that `no`, `007` and `2005` can be names."""

    _depth = 0

    def get_event(self) -> Any:
        event = super().get_event()
        self._depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if self._depth > limits.SPEC_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {limits.SPEC_DEPTH} levels", problem_mark=event.start_mark)
        return event

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="expected a plain key", problem_mark=key_node.start_mark)
            key = key_node.value
            if key in mapping:
                raise yaml.MarkedYAMLError(problem=f"the key {key!r} is given twice", problem_mark=key_node.start_mark)
            blank = not getattr(value_node, "style", None) and value_node.value in ("", "~", "null")
            mapping[key] = None if blank else self.construct_object(value_node, deep=True)
        if isinstance(mapping.get("<<"), dict):
            merged = mapping.pop("<<")
        return merged | mapping


def load_spec(path: str | os.PathLike[str], env: str | None = None) -> model.Spec:
    """Read a spec file, for the environment `env` or else HEADRACE_ENV. Raises UsageError, naming each wrong key."""
    try:
        with open(path, "rb") as file:
            content = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read the spec {path}: {error.strerror}. Name it with --spec, or run `headrace init FILE`."
        ) from error
    return parse_spec(content, Path(path).absolute().parent, str(path), env or os.environ.get("HEADRACE_ENV"))


def parse_spec(
    content: str | bytes, folder: Path = Path(), label: str = "the spec", env: str | None = None
) -> model.Spec:
    if len(content) > limits.SPEC_BYTES:
        raise UsageError(f"{label} is over the limit of {limits.SPEC_BYTES:,} bytes. Is --spec naming a data file?")
    try:
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, and quote a value that holds `: ` or starts with a symbol."
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            advice = "It has no-break spaces, as text from a web page does: replace them with plain ones."
        raise UsageError(f"{label}{line}: not valid YAML: {error.problem}. {advice}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{label} is not text that YAML can read. Save it as UTF-8.") from error
    if not isinstance(document, dict):
        raise UsageError(f"{label}: expected keys such as `name` and `columns`. `headrace init FILE` writes a spec.")
    _refuse_expansion(document, label)
    return spec_of(document, folder, label, env)


def spec_of(document: dict[str, Any], folder: Path, label: str, env: str | None) -> model.Spec:
    """`document` is the YAML, with every scalar as a text."""
    spec = _validated(overlaid(document, {}), label, "")
    # Every environment is checked, so that a mistake in one shows before it is used.
    variants = {
        name: _validated(overlaid(document, dict(overlay)), label, f"environments.{name}.")
        for name, overlay in spec.environments.items()
    }
    if env and env not in variants:
        choices = f"Choose one of {', '.join(variants)}" if variants else "Add it under `environments`, or name none"
        raise UsageError(f"{label} has no environment {env!r}, which --env or HEADRACE_ENV names. {choices}.")
    spec = variants[env] if env else spec
    spec._folder, spec._environment = folder, env or None
    return spec


def _validated(document: dict[str, Any], label: str, key_prefix: str) -> model.Spec:
    try:
        spec = model.Spec.model_validate(_without_blanks(document))
    except pydantic.ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()]
    else:
        problems = list(mistakes(spec))
    if problems:
        raise UsageError(f"Mend {label}:\n" + "\n".join(f"  {key_prefix}{problem}" for problem in problems[:20]))
    return spec


def _refuse_expansion(document: Any, label: str) -> None:
    """Aliases let a few lines stand for millions of values."""
    waiting = [(document, 0)]
    for _ in range(SPEC_VALUES):
        if not waiting:
            return
        value, depth = waiting.pop()
        if depth > limits.SPEC_DEPTH or len(waiting) > SPEC_VALUES:
            break
        if isinstance(value, dict | list):
            waiting += [(child, depth + 1) for child in (value.values() if isinstance(value, dict) else value)]
    raise UsageError(
        f"{label} expands past the limit of {SPEC_VALUES:,} values or {limits.SPEC_DEPTH} levels. Use fewer aliases."
    )


def _without_blanks(document: dict[str, Any]) -> dict[str, Any]:
    """A known section left empty, as after commenting out its lines, takes its default."""
    return {key: value for key, value in document.items() if value is not None or key not in model.Spec.model_fields}


def _section_keys(location: tuple[int | str, ...]) -> Iterator[str]:
    sections: dict[str, Any] = {
        "checks": model.Checks,
        "stream": model.Stream,
        "gcp": model.Gcp,
        "keep": model.Keep,
        "message": Message,
        "retention": model.Retention,
        "current": model.Current,
        "reports": model.Report,
        "environments": model.Environment,
    }
    section: type[Section] = model.Spec
    if len(location) > 1:
        lookup = Take if len(location) > 3 else model.Lookup
        section = (sections | {"columns": Column, "lookups": lookup})[str(location[0])]
    return (field.alias or name for name, field in section.model_fields.items())


def _describe(problem: Any) -> str:
    location = tuple(part for part in problem["loc"] if part != "[key]")
    key = ".".join(map(str, location))
    if problem["type"] == "extra_forbidden":
        known = list(_section_keys(location))
        close = difflib.get_close_matches(str(location[-1]).lower(), known, 1)
        return f"{key}: unknown key; " + (
            f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
        )
    if problem["type"] == "missing":
        return f"{key}: missing; this key is required"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    expected = problem["msg"].replace("Input should be", "expected")
    if problem["type"] in ("model_type", "dict_type"):
        expected = "expected keys with values"
    return f"{key}: {expected}; got {'nothing' if problem['input'] is None else repr(problem['input'])[:80]}"
