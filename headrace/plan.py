"""A plan: a spec together with the contents of its lookups, schemas and transform. It decides each message's fate."""

import base64
import json
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Self

import pyarrow as pa

from headrace import identity, queries
from headrace.decode import Decoder, corrections
from headrace.lookups import read_lookups
from headrace.spec import Spec
from headrace.spec.files import read_files
from headrace.sql import review
from headrace.stand_ins import readable_columns
from headrace.warehouse import Warehouse

#: Version 2 adds the schemas and the transform.
VERSION = 2
#: A change to these keys makes no day pending, apart from what `_decided_by_views` gives.
_SETTINGS = {"stream", "gcp", "topic", "views", "current", "subject", "retention"}


class Plan:
    def __init__(self, spec: Spec, lookups: dict[str, pa.Table], files: dict[str, bytes]) -> None:
        queries.refuse_malformed(spec)
        self.spec = spec
        self.decoder = Decoder(spec, lookups, files)
        self.time_rule = identity.time_rule(spec, files)
        self._lookups, self._files = lookups, files

    @classmethod
    def read(cls, spec: Spec, warehouse: Callable[[], Warehouse], datasets: Collection[str] = ()) -> Self:
        """Read the lookups and files as they are now. The warehouse is asked for only if one of them is a table."""
        from_tables = any(lookup.table for lookup in spec.lookups.values())
        return cls(spec, read_lookups(spec, warehouse() if from_tables else None, datasets), read_files(spec))

    def fingerprint(self, epoch: str, local: bool) -> str:
        """A published day that was built under another fingerprint is pending."""
        lookups = {name: (str(table.schema), table.to_pydict()) for name, table in self._lookups.items()}
        corrected = corrections.of_rows(self.spec) + review.corrections(
            review.of_rows(self.spec, self.decoder.values_schema)
        )
        if local:  # Elsewhere BigQuery itself ran the checks and reports.
            corrected += review.corrections(
                review.of_queries(self.spec, readable_columns(self.spec, self.decoder.columns))
            )
        others = [*corrected, *identity.file_hashes(self._files), *_decided_by_views(self.spec)]
        return identity.short_hash([epoch, deciding_keys(self.spec), lookups, *others])

    @cached_property
    def settings(self) -> str:
        """The spec's keys that change no row, as JSON. They are neither stored nor fingerprinted."""
        return self.spec.model_dump_json(include=_SETTINGS, exclude_defaults=True)

    def dumps(self) -> bytes:
        lookups = {}
        for name, table in self._lookups.items():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            lookups[name] = base64.b64encode(sink.getvalue()).decode()
        files = {path: base64.b64encode(content).decode() for path, content in self._files.items()}
        stored = {"version": VERSION, "spec": deciding_keys(self.spec), "lookups": lookups, "files": files}
        return json.dumps(stored, indent=1).encode()

    @classmethod
    def loads(cls, content: bytes, settings: str) -> Self:
        stored = json.loads(content)
        lookups = {
            name: pa.ipc.open_stream(base64.b64decode(text)).read_all() for name, text in stored["lookups"].items()
        }
        files = {path: base64.b64decode(text) for path, text in stored.get("files", {}).items()}
        return cls(Spec.model_validate(stored["spec"] | json.loads(settings)), lookups, files)


def deciding_keys(spec: Spec) -> dict[str, object]:
    """The keys that decide a day's rows and reports. Defaults are left out, so a key that a release adds is too."""
    return spec.model_dump(by_alias=True, exclude_defaults=True, exclude={*_SETTINGS, "environments"})


def _decided_by_views(spec: Spec) -> list[object]:
    """`current` has tombstones filtered, and a view is part of each check or report that reads it."""
    read = queries.views_read(spec, [*spec.report_queries.values(), *spec.checks.sql.values()])
    definitions: list[object] = [(name, spec.views.get(name, spec.current)) for name in read]
    return definitions + ["tombstones"] * bool(spec.current)


def report_names(content: bytes) -> list[str]:
    """The reports of a stored plan."""
    return list(json.loads(content)["spec"].get("reports", {}))
