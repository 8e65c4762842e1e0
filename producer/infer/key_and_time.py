"""Guessing what identifies an event. A wrong key drops rows, so a key is guessed only on its name and the data."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from headrace import limits
from headrace.producer.infer import naming
from headrace.spec import Column
from headrace.spec.model import TIME_TYPES

ID_WORDS = ("id", "uuid", "guid")
#: Things of which one row is one, whatever the file is called.
EVENT_WORDS = ("", "event", "message", "record", "row", "transaction")
EVENT_TIME_WORDS = {"created", "event", "happened", "occurred", "time", "timestamp", "ts"}
LATER_TIME_WORDS = {"end", "ingested", "last", "loaded", "modified", "received", "updated"}
OTHER_TIME_WORDS = {"birth", "birthday", "birthdate", "born", "dob", "due", "expires", "expiry", "until"}


def unique_ids(columns: Mapping[str, Column], values: Mapping[str, pa.Array], events: int) -> list[str]:
    """The columns named like an id that tell each of the sample's different events from the others."""
    return [
        name
        for name, column in columns.items()
        if column.scalar
        and column.type in ("STRING", "INT64")
        and "".join(naming.words(name)[-1:]) in ID_WORDS
        and not values[name].null_count
        and not pc.any(pc.equal(values[name].cast(pa.string()), "")).as_py()
        and len(values[name].unique()) == events
    ]


def guess_key(candidates: list[str], pipeline: str) -> str | None:
    """`id`, `event_id`, or `order_id` in a file of orders; never `customer_id` there, however unique in a sample."""
    things = "".join(naming.words(pipeline)[-1:])
    owners = {*EVENT_WORDS, things, things.removesuffix("s"), things.removesuffix("es")}
    return next((name for name in candidates if "".join(naming.words(name)[:-1]) in owners), None)


def guess_time(columns: Mapping[str, Column], values: Mapping[str, pa.Array]) -> tuple[str, Column] | None:
    """The likeliest time that every event has, as its path of columns and a column that reads it from the top."""

    def rank(found: tuple[str, Column]) -> tuple[bool, bool, int, bool]:
        words = set(naming.words(found[0].rpartition(".")[2]))
        return (
            bool(words & LATER_TIME_WORDS),
            not words & EVENT_TIME_WORDS,
            found[0].count("."),
            found[1].type == "DATE",
        )

    return min(_times(columns, values), key=rank, default=None)


def _times(columns: Mapping[str, Column], values: Mapping[str, pa.Array]) -> Iterator[tuple[str, Column]]:
    for name, column in columns.items():
        array, source = values[name], (column.sources or [name])[0]
        if column.repeated or array.null_count or set(naming.words(name)) & OTHER_TIME_WORDS:
            continue
        if column.fields and "." not in source:
            for path, inner in _times(column.fields, dict(zip(column.fields, array.flatten(), strict=True))):
                yield f"{name}.{path}", inner.model_copy(update={"sources": [f"{source}.{inner.sources[0]}"]})
        elif column.type in TIME_TYPES and len(array.cast(pa.date32(), safe=False).unique()) <= limits.DAYS_PER_REPLAY:
            yield name, column.model_copy(update={"sources": [source]})
