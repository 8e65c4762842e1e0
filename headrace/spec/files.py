"""The files that a spec names and that are part of its plan: its schemas and its transform."""

from headrace import limits
from headrace.errors import UsageError
from headrace.spec.model import Spec


def read_files(spec: Spec) -> dict[str, bytes]:
    """The contents of each file, under its path as the spec writes it."""
    named = dict.fromkeys(spec.message.schema_files, "message.schema")
    named |= {spec.transform.rpartition(":")[0]: "transform"} if spec.transform else {}
    contents = {}
    for path, key in named.items():
        try:
            with open(spec.folder / path, "rb") as file:
                contents[path] = file.read(limits.PLAN_FILE_BYTES + 1)
        except OSError as error:
            raise UsageError(
                f"{key}: cannot read {path}: {error.strerror}. Its path is relative to the spec."
            ) from error
        if len(contents[path]) > limits.PLAN_FILE_BYTES:
            raise UsageError(f"{key}: {path} is over the limit of {limits.PLAN_FILE_BYTES:,} bytes. Is it a data file?")
    return contents
