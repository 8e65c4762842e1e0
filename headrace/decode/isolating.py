"""Finding the one record in a batch that makes decoding fail, so that it affects no other."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import pyarrow as pa

from headrace.decode.sizes import Estimator
from headrace.messages import split

Result = TypeVar("Result")


def in_parts(
    messages: pa.Table,
    estimator: Estimator,
    attempt: Callable[[pa.Table], Result],
    refuse: Callable[[pa.Table, Exception], Result],
) -> Iterator[Result]:
    """Attempt the messages in order, in parts of a bounded size. A part that fails is cut until the cause is alone."""
    waiting = list(estimator.batches(messages))[::-1] or [messages]
    while waiting:
        part = waiting.pop()
        try:
            result = attempt(part)
        except Exception as error:
            if len(part) > 1:
                sizes = estimator.sizes(part)
                waiting += list(split(part, sizes, len(part) - 1, int(sizes.sum()) // 2))[::-1]
                continue
            if not len(part):
                raise
            result = refuse(part, error.with_traceback(None))
        yield result


def emptied(record: pa.Table) -> pa.Table:
    """The same record with no content. If decoding fails on this too, the fault is not the record's."""
    blank = {"data": [b"{}"], "envelope": [b"{}"], "attributes": pa.nulls(1, pa.string())}
    return pa.table({name: blank.get(name, record[name]) for name in record.column_names})
