"""Running a spec's checks, reports and views on a preview's rows, in a warehouse that lasts only as long."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from headrace.infra.local.database import Database
from headrace.replay.preview.preview import Preview
from headrace.replay.rebuild.rehearsal import Rehearsal, runnable
from headrace.tables.definitions import Tables
from headrace.target import Target

ROWS_SHOWN = 200


@dataclass(frozen=True)
class Answers:
    #: The first rows of each report and view, and how many it has.
    rows: dict[str, pa.Table] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    #: The findings of each check that fails, and of each report or view that cannot run, as `report NAME`.
    failures: dict[str, list[str]] = field(default_factory=dict)
    #: Why each query that was not run was not, under its key in the spec.
    skipped: dict[str, str] = field(default_factory=dict)


def answers(preview: Preview) -> Answers:
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder, closing(Database(Path(folder))) as database:
        tables = Tables(preview.spec, preview.decoder.columns, "check", database, Target.of(preview.spec).dataset_names)
        spec, notes = runnable(tables, (), ())
        found = Answers(skipped={note.partition(" is skipped")[0]: note for note in notes})
        rehearsal = Rehearsal(replace(tables, spec=spec), database.append)
        rehearsal.add(preview.decoded)
        for day, failed in rehearsal.failures():
            found.failures.setdefault(failed.name, []).append(f"{day}: {failed.finding}" if day else failed.finding)
        for name in (*spec.reports, *(name for name in spec.view_names if f"view {name}" not in found.failures)):
            found.counts[name] = database.query(f"SELECT COUNT(*) AS n FROM {database.ref(name)}")["n"][0].as_py()
            order = "ORDER BY event_date" if name in spec.reports else ""
            found.rows[name] = database.query(f"SELECT * FROM {database.ref(name)} {order} LIMIT {ROWS_SHOWN}")
    return found
