"""A plan: a spec together with the contents of its lookups, schemas and transform. It decides each message's fate."""

import base64
import json
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Self

import pyarrow as pa

from headrace.decode.decoder import Decoder
from headrace.plan import identity, meanings, queries, schema_meanings, stored_fingerprints
from headrace.plan.lookups import read_lookups
from headrace.services.warehouse import Warehouse
from headrace.spec import Spec
from headrace.spec.files import read_files
from headrace.sql import review
from headrace.tables.stand_ins import readable_columns

#: Version 2 adds the schemas and the transform.
VERSION = 2
#: A change to these keys makes no day pending, apart from what `_decided_by_views` gives.
_SETTINGS = {"stream", "gcp", "topic", "views", "current", "subject", "retention"}


class Plan:
    def __init__(self, spec: Spec, lookups: dict[str, pa.Table], files: dict[str, bytes]) -> None:
        queries.refuse_malformed(spec)
        self.spec = spec
        self.decoder = Decoder(spec, lookups, files)
        self._schema_meanings = schema_meanings.of_schemas(spec, files)
        self.time_rule = identity.time_rule(spec, files)
        if self._schema_meanings:  # A message whose time could not be read may have one now.
            self.time_rule = identity.short_hash([self.time_rule, sorted(map(int, self._schema_meanings))])[:8]
        self._lookups, self._files = lookups, files
        self._fingerprints: dict[tuple[str, bool], str] = {}

    @classmethod
    def read(cls, spec: Spec, warehouse: Callable[[], Warehouse], datasets: Collection[str] = ()) -> Self:
        """Read the lookups and files as they are now. The warehouse is asked for only if one of them is a table."""
        from_tables = any(lookup.table for lookup in spec.lookups.values())
        return cls(spec, read_lookups(spec, warehouse() if from_tables else None, datasets), read_files(spec))

    def fingerprint(self, epoch: str, local: bool) -> str:
        """A published day that was built under another fingerprint is pending."""
        if (epoch, local) not in self._fingerprints:  # With a large lookup it takes a second to work out.
            found = meanings.of_plan(self.spec, self._sql(local)) | self._schema_meanings
            self._fingerprints[epoch, local] = self._hash(epoch, sorted(map(int, found)))
        return self._fingerprints[epoch, local]

    def former_fingerprint(self, epoch: str, local: bool) -> str | None:
        """The fingerprint that version 0.2 gave this plan. None if the plan has another meaning since."""
        found = meanings.of_plan(self.spec, its_sql := self._sql(local)) | self._schema_meanings
        if any(meaning > meanings.LAST_OF_VERSION_2 for meaning in found - meanings.OF_COPIES):
            return None
        return self._hash(epoch, stored_fingerprints.sentences(found, its_sql))

    def _sql(self, local: bool) -> review.Review:
        """The SQL that Headrace itself runs. On Google Cloud, BigQuery runs the checks and reports."""
        of_rows = review.of_rows(self.spec, self.decoder.values_schema)
        return of_rows | (
            review.of_queries(self.spec, readable_columns(self.spec, self.decoder.columns)) if local else {}
        )

    def _hash(self, epoch: str, its_meanings: Sequence[object]) -> str:
        lookups = {name: (str(table.schema), table.to_pydict()) for name, table in self._lookups.items()}
        others = [*its_meanings, *identity.file_hashes(self._files), *_decided_by_views(self.spec)]
        return identity.short_hash([epoch, deciding_keys(self.spec), lookups, *others])

    @cached_property
    def settings(self) -> str:
        """The spec's keys that are neither stored nor fingerprinted as they are written, as JSON."""
        settings = self.spec.model_dump(mode="json", include=_SETTINGS, exclude_defaults=True)
        return json.dumps(settings | self.spec.rules_for_copies)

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
    # A user may state the default `keep` or `unique` to end a hold, and that must make no day pending.
    # What `unique` means for the rows enters the fingerprint through `meanings.of_plan` instead.
    left_out = {*_SETTINGS, "environments", "unique", *(() if spec.keep.latest else ["keep"])}
    keys = spec.model_dump(by_alias=True, exclude_defaults=True, exclude=left_out)
    return keys | {"keep": "last"} if spec.keep.last else keys


def _decided_by_views(spec: Spec) -> list[object]:
    """`current` has tombstones filtered, and a view is part of each check or report that reads it."""
    read = queries.views_read(spec, [*spec.report_queries.values(), *spec.checks.sql.values()])
    definitions: list[object] = [(name, spec.views.get(name, spec.current)) for name in read]
    return definitions + ["tombstones"] * bool(spec.current)


def report_names(content: bytes) -> list[str]:
    """The reports of a stored plan."""
    return list(json.loads(content)["spec"].get("reports", {}))
