"""How much memory the local warehouse may use.

DuckDB stays within its limit by spilling to disk, except that it always holds up to 2,048 rows at once. With values of
hundreds of kilobytes, those rows alone can be over the usual limit. So a statement that runs out of memory is run again
under a higher limit, and the usual one comes back afterwards.

A checkpoint, which moves commits from DuckDB's log into its file, cannot be run again: if it runs out of memory, the
database stops. So DuckDB starts none by itself. We start them, with the limit lifted.
"""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import duckdb

from headrace.errors import OutOfMemory, ServiceError
from headrace.sql.duck import WRONG_OPTIMIZERS

T = TypeVar("T")

USUAL_MEGABYTES = 900
HIGHER_MEGABYTES = (2_400, 4_800)
CHECKPOINT_BYTES = 256_000_000
#: DuckDB reports a commit that runs out of memory as a failed transaction, and a full disk for spills as out of memory.
_NO_MEMORY = re.compile("failed to pin block|(could not|failed to) allocate|Allocation failure", re.IGNORECASE)
_NO_DISK = "failed to offload data block"


class Memory:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        #: The limit is shared by all statements, so only one at a time may raise it.
        self._raising = threading.Lock()
        # Until it is set, DuckDB's limit is four fifths of the memory of the machine or container.
        [(available,)] = self._execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        self._higher = sorted({min(megabytes, available // 1_000_000) for megabytes in HIGHER_MEGABYTES})
        self._execute("SET checkpoint_threshold = '1000TB'")
        self._use_usual_limit()
        self._checkpointed_bytes = self._stored_bytes()

    def run(self, work: Callable[[], T]) -> T:
        """`work` is called again if it runs out of memory, so it must change everything or nothing."""
        with suppress(MemoryError):
            return _attempt(work)
        with self._raising:
            try:
                # Each thread holds rows of its own, and this optimisation keeps further copies of them.
                disabled = f"{WRONG_OPTIMIZERS},top_n_window_elimination"
                self._execute(f"SET threads = 1; SET disabled_optimizers = '{disabled}'")
                for megabytes in self._higher:
                    self._execute(f"SET memory_limit = '{megabytes}MB'")
                    with suppress(MemoryError):
                        return _attempt(work)
            finally:
                self._use_usual_limit()
        raise OutOfMemory(
            f"The local warehouse ran out of memory, of which it may use up to {self._higher[-1]:,} MB. Read fewer "
            "rows or smaller columns. If events have very large values, leave those columns out of the spec: the "
            "archive still keeps them."
        )

    def checkpoint_if_due(self) -> None:
        """Call this after a change. If another statement is in the way, the checkpoint is left to the next call."""
        if self._stored_bytes() - self._checkpointed_bytes > CHECKPOINT_BYTES and self._raising.acquire(blocking=False):
            try:
                with suppress(duckdb.TransactionException):
                    self._execute("RESET memory_limit; CHECKPOINT")
                    self._checkpointed_bytes = self._stored_bytes()
                self._use_usual_limit()
            finally:
                self._raising.release()

    def lift_limit(self) -> None:
        """Call this before closing the database, which makes a checkpoint too."""
        with suppress(duckdb.FatalException):
            self._execute("RESET memory_limit")

    def _stored_bytes(self) -> int:
        [(size,)] = self._execute(
            "SELECT used_blocks * block_size + parse_formatted_bytes(wal_size) FROM pragma_database_size()"
        )
        return size

    def _use_usual_limit(self) -> None:
        self._execute(f"RESET threads; SET disabled_optimizers = '{WRONG_OPTIMIZERS}'")
        # This fails if another statement now holds more. The limit then stays up until the next large statement ends.
        with suppress(duckdb.OutOfMemoryException):
            self._execute(f"SET memory_limit = '{USUAL_MEGABYTES}MB'")

    def _execute(self, sql: str) -> list[Any]:
        with self._connection.cursor() as cursor:
            return cursor.execute(sql).fetchall()


def _attempt(work: Callable[[], T]) -> T:
    """Call `work`, raising MemoryError however DuckDB says that memory ran out."""
    try:
        return work()
    except (duckdb.OutOfMemoryException, duckdb.TransactionException) as error:
        if _NO_DISK in str(error):
            raise ServiceError("The local warehouse has no room on disk to spill to. Free some disk space.") from error
        if isinstance(error, duckdb.OutOfMemoryException) or _NO_MEMORY.search(str(error)):
            raise MemoryError from error
        raise
