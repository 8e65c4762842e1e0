"""Mistakes between the parts of a spec: a name that points nowhere, or two things with one name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from headrace import limits
from headrace.spec.columns import TIME_TYPES, Column
from headrace.spec.model import Current, Spec

RESERVED_COLUMNS = ("event_date", "_key", "_message_id", "_publish_time", "_arrived_at", "_epoch")
#: In GoogleSQL a table's alias hides a column of its name. So wherever a query names the spec's columns, its aliases
#: start with this, as do any further columns of Headrace's own.
RESERVED_PREFIX = "_headrace_"
TABLE_SUFFIXES = ("", "_live", "_daily", "_rejected", "_runs", "_lock")
#: BigQuery cannot partition a window by a FLOAT64.
_IDENTIFYING_TYPES = ("STRING", "INT64", "NUMERIC", "BYTES", "BOOL", "TIME", *TIME_TYPES)


def is_reserved(column: str) -> bool:
    return column.lower() in RESERVED_COLUMNS or column.lower().startswith(RESERVED_PREFIX)


def mistakes(spec: Spec) -> Iterator[str]:
    if len(spec.name) < 3 or spec.name.lower().startswith("goog"):
        yield f"name: a Pub/Sub topic needs 3 or more characters and cannot start with goog; got {spec.name!r}"
    names = [*spec.columns, *(name for lookup in spec.lookups.values() for name in lookup.take)]
    yield from _repeats("columns", names)
    for name in names:
        if is_reserved(name):
            yield f"columns.{name}: Headrace uses this name itself; choose another, and give this one as `from`"
    nested = list(_walk("columns", spec.columns, 1))
    if len(nested) > limits.COLUMNS:
        yield f"columns: {len(nested):,} columns and fields are over the limit of {limits.COLUMNS:,}; use a JSON column"
    for path, column, depth in nested:
        yield from _repeats(f"{path}.fields", column.fields)
        if depth == limits.RECORD_DEPTH + 1:
            yield f"{path}: nested over the limit of {limits.RECORD_DEPTH} levels; use a JSON column"

    if spec.topic and spec.gcp and spec.gcp.topic:
        yield "topic: it cannot go with gcp.topic; keep one of them"
    topic = (spec.topic or "").rpartition("/")[2]
    if topic.lower().startswith("goog") or topic == f"{spec.name}-dead-letter":
        yield f"topic: it cannot start with goog, or be this pipeline's own dead-letter topic; got {topic!r}"
    for name, column in spec.columns.items():
        if column.envelope and not isinstance(spec.message.split, str):
            yield f"columns.{name}.envelope: it reads a field beside a list; set message.split to that list's path"

    for name in spec.key:
        yield from _plain_column(spec, "key", name)
    if spec.unique == "always" and not spec.key:
        yield "unique: it says how long a `key` names one event, and there are no key columns; add them, or remove it"
    if spec.time is not None:
        yield from _plain_column(spec, "time", spec.time, TIME_TYPES)
    if spec.keep.latest is not None:
        yield from _plain_column(spec, "keep.latest", spec.keep.latest)
    if spec.subject is not None:
        yield from _plain_column(spec, "subject", spec.subject, ("STRING", "INT64"))
    yield from _needed_in_tables(spec)
    yield from _merging_defaults(spec)
    for name, lookup in spec.lookups.items():
        for match in lookup.match:
            yield from _plain_column(spec, f"lookups.{name}.match", match)
    yield from _repeats("reports and views", [*spec.reports, *spec.views])
    own = [spec.name.lower() + suffix for suffix in TABLE_SUFFIXES + ("_current",) * bool(spec.current)]
    for section, named in ("reports", spec.reports), ("views", spec.views):
        for name in (name for name in named if name.lower() in own):
            yield f"{section}.{name}: the pipeline has a table of this name; choose another"
    if spec.current and spec.retention.tables:
        yield (
            "retention.tables: a row that has not changed for that long would leave the view of `current`, though it "
            "still exists; remove it, and let only `retention.archive` expire"
        )
    if spec.current:
        problems = [
            problem
            for key, names in (("by", spec.current.by), ("latest", spec.current.latest))
            for name in names
            for problem in _plain_column(spec, f"current.{key}", name, _IDENTIFYING_TYPES if key == "by" else ())
        ]
        yield from problems or _dropped_changes(spec, spec.current)


def _needed_in_tables(spec: Spec) -> Iterator[str]:
    needed = {"time": [spec.time], "keep": [spec.keep.latest], "subject": [spec.subject]}
    if spec.current:
        needed["current"] = [*spec.current.by, *spec.current.latest, *re.findall(r"\w+", spec.current.deleted or "")]
    for name in spec.unstored:
        for key in (key for key, names in needed.items() if name.lower() in (str(each).lower() for each in names)):
            yield f"columns.{name}.store: `{key}` needs this column in the tables; store it, or name another there"
    if len(spec.unstored) == len(spec.columns):
        yield "columns: none of them is stored; store at least one"


def _merging_defaults(spec: Spec) -> Iterator[str]:
    """A default may complete what identifies an event or a person, but it cannot be all of it."""
    identifying = {"key": spec.key, "subject": [spec.subject] if spec.subject else []}
    for key, names in (identifying | {"current.by": spec.current.by if spec.current else []}).items():
        if names and all(name in spec.columns and spec.columns[name].default is not None for name in names):
            yield f"columns.{names[0]}.default: all events that lack the field would share one `{key}`; remove it"


def _dropped_changes(spec: Spec, current: Current) -> Iterator[str]:
    """Only one row is kept for each key and day, so `key` and `keep` must not choose against `current`."""
    by, latest, key = set(current.by), set(current.latest), set(spec.key)
    needed = ", ".join(dict.fromkeys([*current.by, *current.latest]))
    if not key:
        if any(spec.columns[name].meta or spec.columns[name].envelope for name in by | latest):
            yield f"current: with no `key`, two changes with the same content are one event; set key: [{needed}]"
        return
    words = set(re.findall(r"\w+", (current.deleted or "").lower()))
    # Any other column in the key is taken to be the id of one change.
    has_own_id = any(name.lower() not in words for name in key - by - latest - {str(spec.time)})
    ranked_alike = by <= key and latest - key == {spec.keep.latest}
    # A time alone tells neither two rows nor two changes apart.
    has_position = latest <= key and (by <= key or key != {spec.time})
    if not (has_own_id or has_position or ranked_alike):
        or_keep = f", or key: [{', '.join(current.by)}] and keep: {{latest: {current.latest[0]}}}" * (len(latest) == 1)
        yield f"current: with this `key` and `keep`, a day's last change could be dropped; set key: [{needed}]{or_keep}"


def _walk(path: str, columns: dict[str, Column], depth: int) -> Iterator[tuple[str, Column, int]]:
    for name, column in columns.items():
        yield f"{path}.{name}", column, depth
        yield from _walk(f"{path}.{name}.fields", column.fields, depth + 1)


def _repeats(key: str, names: Iterable[str]) -> Iterator[str]:
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1:
            yield f"{key}: {name!r} is named twice (BigQuery ignores letter case); rename one"


def _plain_column(spec: Spec, key: str, name: str, types: tuple[str, ...] = ()) -> Iterator[str]:
    column = spec.columns.get(name)
    if column is None:
        yield f"{key}: expected one of the columns ({', '.join(list(spec.columns)[:30])}); got {name!r}"
    elif not column.scalar:
        yield f"{key}: {name} is repeated, a RECORD or JSON; expected a column with one plain value"
    elif types and column.type not in types:
        yield f"{key}: {name} is a {column.type}; expected a {' or '.join(types)}"
