"""`init`: writing the spec that a sample or a schema suggests."""

import os
from dataclasses import replace
from pathlib import Path

from headrace import files
from headrace.errors import UsageError
from headrace.producer.infer.bodies import Bodies
from headrace.producer.infer.draft import Draft, draft_from_schema, draft_spec
from headrace.producer.infer.schema_file import read_schema
from headrace.spec import parse_spec

_STORED = "The sample holds stored Pub/Sub messages, so `check` and `load` need --messages for it."


def write_spec(
    spec_path: Path,
    file: str | None,
    options: files.ReadOptions,
    schema: str | None = None,
    protobuf_type: str | None = None,
) -> Draft:
    if os.path.lexists(spec_path):
        raise UsageError(f"{spec_path} already exists, and init never overwrites. Name a new file with --spec.")
    if protobuf_type and schema is None:
        raise UsageError("--type names a message in a descriptor set. Give that with --schema.")
    declared = None if schema is None else read_schema(schema, protobuf_type)
    bodies = Bodies(declared.message | {"schema": str(schema)} if declared and declared.message else {})
    sources = None if file is None else bodies.opened(files.read_each(files.find([file], options), options))
    if schema is not None and declared:
        from_spec = Path(os.path.relpath(Path(schema).parent.resolve() / Path(schema).name, spec_path.parent.resolve()))
        draft = draft_from_schema(declared, from_spec.as_posix(), sources, bodies.found)
    elif file is not None and sources is not None:
        draft = draft_spec(sources, file, options.header_row, bodies.found)
    else:
        raise UsageError("init needs a sample FILE, or --schema FILE, or both.")
    parse_spec(draft.text, label=f"the spec inferred from {schema or file}")
    try:
        spec_path.parent.mkdir(parents=True, exist_ok=True)
        with spec_path.open("x", encoding="utf-8") as written:
            written.write(draft.text)
    except OSError as error:
        raise UsageError(f"Cannot write {spec_path}: {error.strerror}. Name another file with --spec.") from error
    return replace(draft, notes=[*draft.notes, _STORED]) if bodies.are_stored else draft
