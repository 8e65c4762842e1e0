"""Telling whether a delivered file, of which the archive keeps a copy, holds an erased subject."""

import json
from contextlib import suppress
from pathlib import PurePosixPath

import pyarrow as pa

from headrace import files, messages
from headrace.archive.loads import LoadRecord
from headrace.decode.erasing import Eraser
from headrace.decode.subjects import NEVER
from headrace.errors import UsageError
from headrace.files.workbook import Workbook, is_workbook
from headrace.plan.job import Job

_BLOCK_BYTES = 4_000_000
#: Blocks overlap by this much, so that a value is not missed for lying across two.
_OVERLAP_BYTES = 2_000


def holds_erased(job: Job, eraser: Eraser, record: LoadRecord) -> bool:
    """The file is read as its load read it. If it cannot be, its bytes are searched for the values."""
    options = files.ReadOptions(**json.loads(record.read_with))
    with suppress(FileNotFoundError), job.archive.store.open(record.archived_as) as stream:
        with suppress(UsageError):
            for batch in files.read(stream, PurePosixPath(record.archived_as).name, options):
                # An id of this form marks a loaded row, which is JSON whatever the spec's format.
                ids = pa.repeat(f"{record.sha256[:16]}:0", len(batch))
                times = pa.repeat(pa.scalar(record.loaded_at, messages.TIMESTAMP), len(batch))
                rows = pa.table([*batch.columns, ids, times], schema=messages.SCHEMA)
                if any(len(eraser.clean(part)[1]) for part in job.decoder.batches(rows)):
                    return True
            return is_workbook(stream) and _is_in_any_sheet(eraser, Workbook(stream, record.file))
        stream.seek(0)
        while len(block := stream.read(_BLOCK_BYTES)):
            if eraser.subjects.mentioned_in([block])[0] != NEVER:
                return True
            if len(block) == _BLOCK_BYTES:
                stream.seek(stream.tell() - _OVERLAP_BYTES)
    return False


def _is_in_any_sheet(eraser: Eraser, book: Workbook) -> bool:
    """A load reads one sheet, but the whole workbook is kept."""
    blocks = (block for sheet in book.with_data() for block in book.as_csv(sheet))
    return any(eraser.subjects.mentioned_in([block])[0] != NEVER for block in blocks)
