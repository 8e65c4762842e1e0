"""A delivered file, and the messages that reading it gives."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace import files
from headrace.errors import HeadraceError
from headrace.files import repeats
from headrace.files.inspection.first_batch import refuse_ambiguous
from headrace.files.partitions import Partition
from headrace.files.workbook import Workbook, is_workbook
from headrace.plan.identity import short_hash
from headrace.progress import unwatched
from headrace.spec import Spec


@dataclass(frozen=True)
class Delivery:
    """A private copy of a file, so that what is hashed, read and kept is the same even if the original changes."""

    path: str
    copy: Path
    sha256: str
    #: Two deliveries with one id have the same content, and are for the same day and list where that matters.
    content_id: str
    partition: Partition
    options: files.ReadOptions
    day: date | None

    @property
    def file_id(self) -> str:
        """Two deliveries with one id are the same file in the same partition, however each is read."""
        return f"{self.content_id}_p{self._message_prefix}" if self.partition else self.content_id

    @property
    def _message_prefix(self) -> str:
        """Identical files in two partitions hold different events, so their messages need different ids."""
        return short_hash([self.sha256, sorted(self.partition.items())]) if self.partition else self.sha256[:16]

    @property
    def options_hash(self) -> str:
        """Options at their defaults are left out, so an option that a release adds does not change it."""
        usual = vars(files.ReadOptions())
        return short_hash({name: value for name, value in vars(self.options).items() if value != usual[name]})

    def batches(self, spec: Spec, on_share: Callable[[float], object] = unwatched) -> Iterator[pa.Table]:
        """The columns `data`, `attributes` and `message_id`. An id is a hash of the file and a row number."""
        rows = 0
        with self.copy.open("rb") as stream:
            batches = files.read(stream, self.path, self.options, self.partition)
            # A rebuild numbers repeated rows itself, but of a row that is split it sees only the records. Such
            # rows are marked under any key, since the spec may lose it later.
            for batch in repeats.marked(spec, batches, whatever_the_key=True) if spec.message.split else batches:
                if not rows:
                    refuse_ambiguous(spec, batch, self.path)
                numbers = pa.array(np.arange(rows + 1, rows + len(batch) + 1)).cast(pa.string())
                ids = pc.binary_join_element_wise(self._message_prefix, numbers, ":")
                yield batch.append_column("message_id", ids)
                rows += len(batch)
                on_share(stream.tell() / self.copy.stat().st_size)


@contextmanager
def receive(spec: Spec, file: files.DataFile, options: files.ReadOptions, day: date | None) -> Iterator[Delivery]:
    path, digest = file.path, hashlib.sha256()
    with files.open_file(path) as source, tempfile.NamedTemporaryFile(prefix="headrace-") as copy:
        try:
            while block := source.read(1 << 20):
                digest.update(block)
                copy.write(block)
            copy.flush()
        except OSError as error:
            raise HeadraceError(
                f"Cannot copy {path}: {error.strerror}. Check the file, and the space in TMPDIR."
            ) from error
        # The same snapshot may stand for two days, and one JSON file may hold two lists.
        variant = [None if spec.time else day, options.records]
        if is_workbook(copy):  # Each sheet is a delivery of its own, whether it was named or not.
            variant.append(Workbook(copy, str(path)).chosen(options.sheet))
        content_id = digest.hexdigest()[:32] + (f"_{short_hash(variant)[:8]}" if any(variant) else "")
        yield Delivery(str(path), Path(copy.name), digest.hexdigest(), content_id, file.partition, options, day)
