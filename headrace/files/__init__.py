"""Users' files as batches of messages, read in bounded memory. docs/files.md says what is forgiven."""

from headrace.files.declared import declared_fields
from headrace.files.formats import ReadOptions, read
from headrace.files.paths import DataFile, expand, find, open_file

__all__ = ["DataFile", "ReadOptions", "declared_fields", "expand", "find", "open_file", "read"]
