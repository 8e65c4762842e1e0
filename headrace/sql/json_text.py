"""Reading and writing JSON as GoogleSQL does.

A value of the type JSON is normalized as BigQuery stores it: keys are sorted, the first of two equal keys counts, and a
number is a 64-bit integer or a float. JSON in a STRING keeps its order and its digits, and need not be quite valid.
"""

import json
import math
import re
from decimal import Decimal
from typing import Any

from headrace import limits

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOKEN = re.compile(
    r"""\s*+("(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[][{}:,]|true|false|null|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?)""",
    re.DOTALL | re.ASCII,
)
_TOO_DEEP = f"JSON is nested over the limit of {limits.SQL_JSON_DEPTH} levels."


class Digits(str):
    """A number, as it was written."""


class _Repeating(dict):
    """An object that has a key twice."""

    pairs: list[tuple[str, Any]]


def first_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        found = _Repeating(reversed(pairs))
        found.pairs = pairs
    return found


def _no_constant(name: str) -> None:
    raise json.JSONDecodeError(f"{name} is not JSON", name, 0)


_decode = json.JSONDecoder(
    object_pairs_hook=first_keys, parse_float=Digits, parse_int=Digits, parse_constant=_no_constant
).decode


def read(document: str) -> Any:
    """The parser's own limit on nesting depends on the call stack, so a fixed one comes first."""
    if document.count("[") + document.count("{") > limits.SQL_JSON_DEPTH:
        depth = 0
        for bracket in re.findall(r"[\[\]{}]", _STRING.sub("", document)):
            depth += 1 if bracket in "[{" else -1
            if depth > limits.SQL_JSON_DEPTH:
                raise ValueError(_TOO_DEEP)
    return _decode(document)


def number_of(digits: str) -> int | float:
    if len(digits) <= 20 and digits.lstrip("-").isdigit() and -(2**63) <= int(digits) < 2**64:
        return int(digits)
    if math.isinf(float(digits)):
        raise ValueError("a number is too large for JSON.")
    return float(digits)


def _number_text(number: int | float) -> str:
    if isinstance(number, float) and 1e15 <= abs(number) < 1e16:  # Python starts to use an exponent one digit later.
        return f"{Decimal(repr(number)).normalize():e}"
    return repr(number)


def write(value: Any, normal: bool = True) -> str:
    if isinstance(value, dict):
        pairs = sorted(value.items()) if normal else getattr(value, "pairs", value.items())
        members = [f"{write(key, normal)}:{write(item, normal)}" for key, item in pairs]
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join([write(item, normal) for item in value])}]"
    if isinstance(value, Digits):
        return _number_text(number_of(value)) if normal else str(value)
    written = json.dumps(value, ensure_ascii=False)
    return written if normal else written.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def normalized(document: str) -> str:
    return write(read(document))


def numbers_in(document: str) -> list[str]:
    return re.findall(r"-?\d[-+.\deE]*", _STRING.sub("", document))


def read_leniently(document: str) -> tuple[Any, set[int]]:
    """What comes before the first fault, and the ids of the lists and objects that the fault leaves open.

    Single quotes, a comma after the last item, and control characters in strings are no faults.
    """
    try:
        return read(document), set()
    except json.JSONDecodeError:
        pass
    root: list[Any] = []
    stack: list[Any] = [root]
    key, expected, at = "", "value", 0
    while (len(stack) > 1 or not root) and (found := _TOKEN.match(document, at)):
        token, at, top = found[1], found.end(), stack[-1]
        in_object = isinstance(top, dict)
        if token in "]}":
            if top is root or in_object != (token == "}") or (in_object and expected in ("value", ":")):
                break
            stack.pop()
            expected = ","
        elif token in ",:" or expected in (",", ":"):
            if token != expected:
                break
            expected = "key" if in_object and token == "," else "value"
        else:
            try:
                value = _leaf(token)
            except json.JSONDecodeError:
                break
            if expected == "key":
                if type(value) is not str:
                    break
                key, expected = value, ":"
                continue
            if in_object:
                top.setdefault(key, value)
            else:
                top.append(value)
            stack += [value] * (token in "[{")
            expected = {"{": "key", "[": "value"}.get(token, ",")
            if len(stack) > limits.SQL_JSON_DEPTH:
                raise ValueError(_TOO_DEEP)
    return next(iter(root), None), set(map(id, stack))


def _leaf(token: str) -> Any:
    if token[0] in "'\"":
        escapes = {"\\'": "'", '"': '\\"'}
        inner = re.sub(r'\\.|"', lambda found: escapes.get(found[0], found[0]), token[1:-1], flags=re.DOTALL)
        return json.loads(f'"{inner}"', strict=False)
    return _decode({"[": "[]", "{": "{}"}.get(token, token))
