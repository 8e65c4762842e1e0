"""Writing new values as YAML, in the way that a person would."""

import math
import re
from typing import Any

import yaml

#: Terraform reads the spec too, and to it these would not be texts.
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|null|true|false", re.IGNORECASE)
_PLAIN = re.compile(r"([^\W\d]|\().*(?<![ :])")
_NUMBER_OR_TRUTH = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?|true|false")
_LINE_WIDTH = 100


def inline(value: Any, in_brackets: bool = False) -> str:
    """The value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key, True)}: {inline(item, True)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, True) for item in value) + "]"
    if value is None:
        return "null"
    if not value.isprintable():
        return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf).strip()
    special = re.search(r"[,\[\]{}?:#]" if in_brackets else r": | #", value)
    if _NUMBER_OR_TRUTH.fullmatch(value) or (
        _PLAIN.fullmatch(value) and not special and not _NOT_TEXT.fullmatch(value)
    ):
        return value
    return f'"{value}"' if "'" in value and not re.search(r'["\\]', value) else "'" + value.replace("'", "''") + "'"


def after_colon(value: Any, indent: int) -> str:
    """What follows a key that is indented so far. Sections, and values that are long or nested, take several lines."""
    deeper = "\n" + " " * (indent + 2)
    if isinstance(value, dict) and value and not (indent and _is_short(value)):
        return "".join(f"{deeper}{inline(key)}:{after_colon(item, indent + 2)}" for key, item in value.items())
    if isinstance(value, str) and "\n" in value and re.fullmatch(r"\S(.*\S)?\n?", value, re.DOTALL):
        lines = value.removesuffix("\n").split("\n")
        if all(map(str.isprintable, lines)):
            return (" |" if value.endswith("\n") else " |-") + "".join(
                deeper + line if line else "\n" for line in lines
            )
    return f" {inline(value)}"


def _is_short(mapping: dict[str, Any]) -> bool:
    nested = any(isinstance(item, dict) or "\n" in str(item) for item in mapping.values())
    return not nested and all(map(str.isidentifier, mapping)) and len(inline(mapping)) <= _LINE_WIDTH
