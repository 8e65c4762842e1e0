"""Refusing a schema under which archived messages would be misread. A binary body does not show what wrote it."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from headrace.archive import layout
from headrace.archive.catalog import Catalog
from headrace.archive.objects import Archived, Damaged
from headrace.decode.opening import Opener
from headrace.decode.sizes import Estimator
from headrace.decode.splitting import Unopenable
from headrace.errors import UsageError
from headrace.plan.job import Job
from headrace.spec.files import read_files
from headrace.spec.message import Message

#: This many objects, spread over the whole archive, are searched for a message that the earlier schema reads.
OBJECTS_SEARCHED = 200
MESSAGES_OF_EACH = 2_000


def refuse_misreading(job: Job, catalog: Catalog) -> None:
    """Compare the job's schemas with those of the applied plan. One that has read no message may change freely."""
    if job.spec.message.format == "json" or catalog.plan in ("", job.fingerprint):
        return
    from headrace.codecs.revisions import Revisions  # A JSON pipeline does not wait for the formats' libraries.

    try:
        stored = json.loads(job.archive.store.read(layout.plan(catalog.plan)))
    except FileNotFoundError:
        return
    message = Message.model_validate(stored["spec"].get("message", {}))
    if message.format != job.spec.message.format:
        return
    files = {path: base64.b64decode(text) for path, text in stored["files"].items()}
    earlier = job.spec.model_copy(update={"message": message, "transform": None})
    applied = Revisions(earlier, files)
    opener = Opener(earlier.model_copy(update={"message": Message(compression=message.compression)}), {}, Estimator({}))
    changes = applied.changes_to(Revisions(job.spec, read_files(job.spec)))
    for each in _some_messages(job) if changes else ():
        with suppress(Unopenable):
            writer = applied.writer_of(opener.decompressed(each["data"]), each["attributes"])
            if writer and writer in changes:
                raise UsageError(_refusal(job, writer[1], changes[writer], catalog))


def _some_messages(job: Job) -> Iterator[dict[str, Any]]:
    objects: list[Archived] = [item for sources in job.archive.days().values() for item in sources.every_object]
    for item in objects[:: -(len(objects) // OBJECTS_SEARCHED + 1)]:
        with suppress(Damaged, FileNotFoundError, StopIteration):
            yield from next(iter(job.archive.read([item]))).slice(0, MESSAGES_OF_EACH).to_pylist()


def _refusal(job: Job, path: str, change: str, catalog: Catalog) -> str:
    keeping = (
        "keep it in message.schema, and add the new file beside it: under its id, or in a list if messages have none"
        if job.spec.message.format == "avro"
        else "give each new field a number of its own"
    )
    return (
        f"message.schema: archived messages were written with the earlier {path}, and would now be misread: {change}.\n"
        f"Put the earlier file back, and {keeping}. The archive's {layout.plan(catalog.plan)} has it, in base64.\n"
        f"If it was wrong, and the new one wrote those messages: {job.target.command('replay --all --force')}"
    )
