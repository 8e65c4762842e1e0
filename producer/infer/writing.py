"""`init`: writing the spec that a sample suggests."""

import os
from pathlib import Path

from headrace import files
from headrace.errors import UsageError
from headrace.producer.infer.draft import Draft, draft_spec
from headrace.spec import parse_spec


def write_spec(spec_path: Path, file: str, options: files.ReadOptions) -> Draft:
    if os.path.lexists(spec_path):
        raise UsageError(f"{spec_path} already exists, and init never overwrites. Name a new file with --spec.")
    draft = draft_spec(files.read_each(files.find([file], options), options), file, options.header_row)
    parse_spec(draft.text, label=f"the spec inferred from {file}")
    try:
        spec_path.parent.mkdir(parents=True, exist_ok=True)
        with spec_path.open("x", encoding="utf-8") as written:
            written.write(draft.text)
    except OSError as error:
        raise UsageError(f"Cannot write {spec_path}: {error.strerror}. Name another file with --spec.") from error
    return draft
