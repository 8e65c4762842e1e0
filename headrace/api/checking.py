"""`check`: all that can be known of a spec and a file with no services."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from headrace import files
from headrace.errors import QueryError
from headrace.infra.local.database import Database
from headrace.producer.infer.preview import Checked, checked_decoder, offline, preview
from headrace.replay.rebuild.rehearsal import Rehearsal, runnable
from headrace.spec import Checks, Spec
from headrace.sql import review
from headrace.tables.definitions import Tables
from headrace.tables.stand_ins import readable_columns
from headrace.target import Target


def check(
    whole: Spec, path: str | None, options: files.ReadOptions, shown: int, attributes: Mapping[str, str]
) -> Checked:
    spec, notes = offline(whole)
    decoder = checked_decoder(spec)
    # The columns that a lookup takes from a table are not known here, and so neither are those of the tables.
    unknown = {column.lower() for lookup in whole.lookups.values() if lookup.table for column in lookup.take}
    columns = {} if unknown else readable_columns(spec, decoder.columns)
    reviewed = review.of_queries(spec, columns, views=True)
    review.refuse_mistakes(reviewed, local_only=not (spec.gcp or spec.environments))
    untranslatable = [key for key, found in reviewed.items() if isinstance(found, QueryError)]
    result, rehearsal = Checked(spec.name, decoder.columns.names, []), None
    with ExitStack() as stack:
        if path is not None or spec.reports or spec.view_names or spec.checks != Checks():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-")))
            database = stack.enter_context(closing(Database(folder)))
            tables = Tables(spec, decoder.columns, "check", database, Target.of(spec).dataset_names)
            without_skipped, skipped = runnable(tables, unknown, untranslatable)
            rehearsal = Rehearsal(replace(tables, spec=without_skipped), database.append)
            notes += skipped
            # The columns of the reports and views are known by now, and tell more about the queries that read them.
            derived = {name: found for name in (*spec.reports, *spec.view_names) if (found := database.schema(name))}
            reviewed = review.of_queries(spec, columns and columns | derived, views=True)
        notes += [*review.warnings(review.of_rows(spec, decoder.values_schema) | reviewed), *_warnings(spec)]
        if path is not None and rehearsal:
            sources = files.read_each(files.find([path], options), options)
            result = preview(spec, decoder, sources, path, shown, attributes, rehearsal.add)
            failures = rehearsal.failures()
            result.failed_checks = [{"date": day, "name": each.name, "finding": each.finding} for day, each in failures]
            result.kept, result.duplicates = result.kept - rehearsal.duplicates, rehearsal.duplicates
    return replace(result, notes=notes + result.notes)


def _warnings(spec: Spec) -> Iterator[str]:
    places = {name: {"topic": each.topic} | (each.gcp or {}) for name, each in spec.environments.items()}
    for (one, first), (other, second) in combinations(places.items(), 2):
        differs = {key: first.get(key) != second.get(key) for key in ("project", "bucket", "dataset", "topic")}
        in_the_cloud = spec.gcp or all(spec.environments[name].gcp for name in (one, other))
        if in_the_cloud and any(differs.values()) and not (differs["project"] and differs["bucket"]):
            yield (
                f"The environments {one} and {other} would share a subscription or an archive, and so mix their "
                "events. Give each a project and a bucket of its own."
            )
