"""The values that `erase` is given. Its errors name a value by its place, so that none reaches a log."""

from collections.abc import Iterable

import pyarrow as pa

from headrace import limits
from headrace.decode.values import read_texts
from headrace.errors import UsageError
from headrace.files.subject_lists import read_subjects
from headrace.spec import Column, Spec


def read(spec: Spec, given: Iterable[str | int], path: str | None) -> dict[str, str]:
    """Each distinct value, spelled as the subject's column has it, with the place where it was first given."""
    if spec.subject is None:
        raise UsageError(
            "The spec has no `subject`. Name the column that identifies a person, as in `subject: user_id`."
        )
    places = {f"Value {number}": value for number, value in enumerate(given, 1)}
    places |= dict(read_subjects(spec, spec.subject, path)) if path else {}
    if not places:
        raise UsageError(
            f"{path} has no values." if path else "Give the values to erase, or a file of them with --from."
        )
    if len(places) > limits.ERASED_SUBJECTS:
        raise UsageError(f"That is over the limit of {limits.ERASED_SUBJECTS:,} subjects. Erase them in several runs.")
    for place, value in places.items():
        if problem := _problem(spec, value):
            raise UsageError(f"{place} {problem}. Nothing was erased.")
    kind = spec.columns[spec.subject].type
    typed, problems = read_texts(pa.array(map(str, places.values()), pa.string()), Column(type=kind), spec.timezone)
    for rows, problem in (each for each in problems if len(each[0])):
        place = list(places)[rows[0]]
        raise UsageError(f"{place} cannot be an {kind}, as {spec.subject} is: {problem}. Nothing was erased.")
    distinct: dict[str, str] = {}
    for text, place in zip(typed.cast(pa.string()).to_pylist(), places, strict=True):
        distinct.setdefault(text, place)
    return distinct


def _problem(spec: Spec, value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int):
        return f"is a {type(value).__name__}; give text or a whole number"
    if not (text := str(value)).strip() or text.strip() in spec.nulls:
        return "is empty, or one of the spec's `nulls`, and so names no one"
    if text.encode(errors="replace").decode() != text:
        return "is not valid UTF-8"
    return f"is over {limits.SUBJECT_BYTES:,} bytes long" if len(text.encode()) > limits.SUBJECT_BYTES else None
