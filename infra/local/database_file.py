"""Opening the local warehouse's DuckDB file in a folder of any name, and saying why when that fails."""

import glob
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from sqlglot import exp

from headrace.errors import ServiceError
from headrace.services.endpoints import REWRITE_MARK
from headrace.sql import duck

#: DuckDB's own storage version is the format's version.
FILE_NAME = "warehouse.duckdb"
#: DuckDB keeps its latest commits in files that are named like the database, with these suffixes.
_LOG_SUFFIXES = (".wal", ".wal.checkpoint", ".wal.recovery")
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded|Disc quota exceeded|File too large")
_DAMAGED = re.compile("corrupt|checksum|not a valid DuckDB|Could not read enough bytes|replaying WAL", re.IGNORECASE)

log = logging.getLogger(__name__)


@contextmanager
def opened(folder: Path, **settings: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection whose SQL can read files under `folder`, and no others."""
    if re.search(r"[\\\ud800-\udfff]", str(folder)):
        raise ServiceError(
            f"The local warehouse cannot be kept in {str(folder)!r}: DuckDB cannot open a path that has a backslash "
            "or is not UTF-8. Rename the folder, or set HEADRACE_HOME to another."
        )
    path = folder / FILE_NAME
    # DuckDB checks a path both as the pattern that it is given and as the file that this matches.
    readable = [f"{folder}/", f"{glob.escape(str(folder))}/"]
    with ExitStack() as stack:
        try:
            if not path.exists():
                _create(path)
            stack.enter_context(_logs_kept_inside(path))
            connection = duck.connect(str(path), readable, temp_directory=f"{path}.tmp", **settings)
        except duckdb.Error as error:
            raise ServiceError(
                f"The local warehouse cannot open {path}: {duck.explain(error)} {next_step(error, path)}"
            ) from error
        yield stack.enter_context(connection)


def rewrite_if_asked(folder: Path) -> None:
    """Copy what the closed database holds into a new file, which then takes its place. A kill leaves the old one."""
    path, work = folder / FILE_NAME, folder / f"{FILE_NAME}.copy"
    if not (folder / REWRITE_MARK).exists():
        return
    try:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        os.link(path, work / "old.duckdb")
        # A log that is left holds commits which the file lacks, so the file alone must not be copied.
        if any(Path(f"{path}{suffix}").exists() for suffix in _LOG_SUFFIXES) or any(
            Path(f"{path}.logs").rglob(path.name)
        ):
            raise OSError("its latest changes could not be moved into its file")
        with opened(work) as connection:
            connection.execute(
                f"ATTACH {exp.Literal.string(str(work / 'old.duckdb')).sql('duckdb')} AS old (READ_ONLY)"
            )
            connection.execute("COPY FROM DATABASE old TO warehouse; CHECKPOINT")
        (work / FILE_NAME).replace(path)
        shutil.rmtree(f"{path}.tmp", ignore_errors=True)
        (folder / REWRITE_MARK).unlink()
    except (OSError, duckdb.Error, ServiceError) as error:
        log.error("The local warehouse could not be written anew: %s", error)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def next_step(error: duckdb.Error, path: Path) -> str:
    """What to do about an error in reading or writing the file. DuckDB tells the causes apart only in its text."""
    if _DISK_FULL.search(str(error)):
        return "Free some disk space, then run `headrace down` and `headrace up`."
    if isinstance(error, duckdb.SerializationException) or _DAMAGED.search(str(error)):
        return (
            f"The file is damaged. Run `headrace down` and restore it from a backup. Or move {path.name}* out of "
            f"{path.parent}, and rebuild the tables from the archive with `headrace up` and `headrace replay --all`."
        )
    return "Mend that, then run `headrace down` and `headrace up`."


def _create(path: Path) -> None:
    """The file gets its name only when it is whole. Half of one, left by a full disk, would pass for damage."""
    draft = path.with_suffix(".new")
    # The logs of a database that was removed must not be applied to the new one.
    for leftover in draft, *(Path(f"{path}{suffix}") for suffix in _LOG_SUFFIXES):
        leftover.unlink(missing_ok=True)
    shutil.rmtree(f"{path}.logs", ignore_errors=True)
    duckdb.connect(draft).close()
    draft.replace(path)


@contextmanager
def _logs_kept_inside(path: Path) -> Iterator[None]:
    """Make DuckDB's log files work in a path with a question mark, which DuckDB takes for the start of a URL's query.

    It puts the suffix before the question mark, so that the log of `why?/db` is `why.wal?/db`. It cannot be given
    another name for the folder, because it resolves links first. So while the database is open, `why.wal?` is a link to
    a folder inside the site. Logs that a crash left there are first put in their usual place, as the site may have been
    renamed since.
    """
    inside = Path(f"{path}.logs")
    asking = next((folder for folder in reversed(path.parents) if "?" in folder.name), None)
    with ExitStack() as stack:
        for suffix in _LOG_SUFFIXES:
            usual = Path(f"{path}{suffix}")
            for left in list((inside / suffix).rglob(path.name)):
                left.replace(usual)
            if asking:
                kept = inside / suffix / path.relative_to(asking)
                kept.parent.mkdir(parents=True, exist_ok=True)
                if usual.exists():
                    usual.replace(kept)
                link = asking.with_name(asking.name.replace("?", f"{suffix}?", 1))
                if link.is_symlink():
                    link.unlink()
                link.symlink_to(inside / suffix)
                stack.callback(link.unlink, missing_ok=True)
        yield
