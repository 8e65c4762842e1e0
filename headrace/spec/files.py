"""The files that a spec names and that are part of its plan: its schemas and its transform."""

from functools import partial
from pathlib import Path, PurePosixPath

from headrace import limits
from headrace.errors import UsageError
from headrace.spec.model import Spec


def read_files(spec: Spec) -> dict[str, bytes]:
    """The contents of each file under its path as the spec writes it, and of those that define Avro's named types."""
    contents = {path: _read(spec.folder, path, "message.schema") for path in spec.message.schema_files}
    for path in spec.message.schema_files if spec.message.format == "avro" else ():
        from headrace.codecs.avro.named_types import completed

        try:
            used = completed(contents[path], partial(schemas_beside, spec.folder, path))[1]
        except UsageError as error:
            raise UsageError(f"message.schema: {path}: {error}") from error
        contents |= {other: _read(spec.folder, other, "message.schema") for other in sorted(used)}
    if spec.transform:
        path = spec.transform.rpartition(":")[0]
        contents[path] = _read(spec.folder, path, "transform")
    return contents


def schemas_beside(folder: Path, path: str) -> dict[str, bytes]:
    """The files that may define the types that an Avro schema names. All paths are relative to `folder`."""
    own = PurePosixPath(path)
    found = (file for file in (folder / own.parent).iterdir() if file.suffix.lower() in (".avsc", own.suffix.lower()))
    names = (file.name for file in found if file.is_file() and file.stat().st_size <= limits.PLAN_FILE_BYTES)
    return {other: _read(folder, other, "message.schema") for other in map(str, map(own.with_name, names))}


def _read(folder: Path, path: str, key: str) -> bytes:
    try:
        with open(folder / path, "rb") as file:
            content = file.read(limits.PLAN_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{key}: cannot read {path}: {error.strerror}. Its path is relative to the spec.") from error
    if len(content) > limits.PLAN_FILE_BYTES:
        raise UsageError(f"{key}: {path} is over the limit of {limits.PLAN_FILE_BYTES:,} bytes. Is it a data file?")
    return content
