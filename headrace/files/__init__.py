"""Users' files as batches of messages, read in bounded memory. docs/files.md says what is forgiven."""

from headrace.files.declared import declared_fields
from headrace.files.formats import ReadOptions, read
from headrace.files.paths import DataFile, Source, find, open_file, read_each

__all__ = ["DataFile", "ReadOptions", "Source", "declared_fields", "find", "open_file", "read", "read_each"]
