"""The Warehouse on BigQuery."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import pyarrow as pa
from google.api_core import exceptions
from google.cloud import bigquery

from headrace.errors import Conflict, QueryError, ServiceError
from headrace.schema import unmarked
from headrace.services.rest import explanation, paged, reason
from headrace.services.warehouse import Parameters, Table, bigquery_policies
from headrace.services.warehouse.bigquery_jobs import BIGQUERY, ONCE, Aborted, Jobs, bigquery_client, failure
from headrace.services.warehouse.bigquery_types import (
    arrow_pages,
    arrow_schema,
    query_parameters,
    schema_fields,
    with_new_fields,
    with_untyped,
)
from headrace.target import Target

T = TypeVar("T")

URIS_PER_LOAD = 10_000
#: Staged tables expire, so that those of a killed rebuild do not stay for good.
STAGED_FOR = timedelta(days=7)
GUARD_FAILED = "headrace_guard_failed"
_SELECT = re.compile(r"(?:[\s(]|(?:--|#)[^\n]*|/\*.*?\*/)*+(?:SELECT|WITH|FROM)\b", re.IGNORECASE | re.DOTALL)


class BigQueryWarehouse:
    def __init__(self, target: Target) -> None:
        self._client = bigquery_client(target.project, target.location)
        self._dataset = bigquery.DatasetReference(target.project, target.dataset)
        self._jobs = Jobs(self._client, target.patience_seconds)
        self._key = bigquery.EncryptionConfiguration(target.kms_key) if target.kms_key else None
        self._labels = {"headrace": target.name.lower()[:63]}
        self._patience_seconds = target.patience_seconds
        self._protections = bigquery_policies.Protections(self._client, self._has_row_policies)

    def ref(self, table: str) -> str:
        return f"`{self._table(table)}`"

    def query(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        return pa.concat_tables(self.stream(sql, parameters))

    def stream(self, sql: str, parameters: Parameters | None = None) -> Iterator[pa.Table]:
        config = self._query_config(parameters)
        # A query's result is stored too, so it needs the key. BigQuery refuses a key on a statement with no result.
        if self._key and _SELECT.match(sql):
            config.destination_encryption_configuration = self._key
        job = self._run_sql("run a query", with_untyped(sql, parameters), config)
        done, pages = 0, None

        def next_page() -> pa.Table | None:
            """A listing cannot go on after a failure, so another is started at the first row that was not given."""
            nonlocal pages
            going, pages = pages or arrow_pages(job.result(job_retry=None, start_index=done or None, **ONCE)), None
            page, pages = next(going, None), going
            return page

        while (page := self._call("read a query's result", next_page)) is not None:
            done += len(page)
            yield page

    def transact(self, statements: Sequence[str], parameters: Parameters, only_if: str) -> None:
        # An error that no handler catches rolls the transaction back.
        guard = f"SELECT IF((\n{only_if}\n), TRUE, ERROR('{GUARD_FAILED}'))"
        steps = ["BEGIN TRANSACTION", guard, *statements, "COMMIT TRANSACTION"]
        script = "".join(f"{step.rstrip().rstrip(';')}\n;\n" for step in steps)
        try:
            self._run_sql("commit a transaction", with_untyped(script, parameters), self._query_config(parameters))
        except Aborted as error:
            raise Conflict(f"Other jobs kept changing the same tables; nothing was written. {error}") from error
        except QueryError as error:
            if GUARD_FAILED in str(error):
                raise Conflict("Another process changed the same rows first; nothing was written.") from error
            raise

    def tables(self) -> list[str]:
        def page(token: str | None) -> tuple[list[str], str | None]:
            listing = self._client.list_tables(self._dataset, page_token=token, page_size=1000, **ONCE)
            return [table.table_id for table in next(listing.pages)], listing.next_page_token

        return sorted(paged(lambda token: self._call(f"list the tables of {self._dataset}", lambda: page(token))))

    def schema(self, table: str) -> pa.Schema | None:
        found = self._call(f"read the columns of {table}", lambda: self._find(table))
        return None if found is None else arrow_schema(found.schema)

    def ensure_table(self, table: Table) -> None:
        wanted = self._new_table(table.name, table.schema)
        if table.partition_by:
            wanted.time_partitioning = bigquery.TimePartitioning("DAY", table.partition_by)
        wanted.clustering_fields = list(table.cluster_by) or None

        def add_columns(found: bigquery.Table) -> None:
            if (extended := with_new_fields(found.schema, wanted.schema)) is not None:
                found.schema = extended
                self._client.update_table(found, ["schema"], **ONCE)

        self._call(f"create or extend {table.name}", lambda: self._create_or(wanted, add_columns))

    def ensure_view(self, name: str, sql: str) -> None:
        wanted = bigquery.Table(self._table(name))
        wanted.view_query = sql

        # Unlike CREATE OR REPLACE VIEW, this keeps the access that was granted on the view.
        def redefine(found: bigquery.Table) -> None:
            found.view_query = sql
            self._client.update_table(found, ["view_query"], **ONCE)

        self._call(f"define the view {name}", lambda: self._create_or(wanted, redefine), sql=True)

    def ensure_table_function(self, name: str, dates: Sequence[str], sql: str) -> None:
        kind = bigquery.StandardSqlDataType(bigquery.StandardSqlTypeNames.DATE)
        routine = bigquery.Routine(self._dataset.routine(name))
        routine.type_, routine.language, routine.body = "TABLE_VALUED_FUNCTION", "SQL", sql
        routine.arguments = [bigquery.RoutineArgument(name=each, data_type=kind) for each in dates]

        def define() -> None:
            try:
                self._client.create_routine(routine, **ONCE)
            except exceptions.Conflict:
                self._client.update_routine(routine, ["type_", "language", "body", "arguments"], **ONCE)

        self._call(f"define the function {name}", define, sql=True)

    def stage(self, name: str, schema: pa.Schema, parquet_uris: Sequence[str]) -> None:
        table = self._new_table(name, pa.schema(map(unmarked, schema)))
        table.expires = datetime.now(UTC) + STAGED_FOR
        self.drop(name)
        self._call(f"create {name}", lambda: self._create_or(table, lambda _: None))
        for start in range(0, len(parquet_uris), URIS_PER_LOAD):
            self._load(table, list(parquet_uris[start : start + URIS_PER_LOAD]))

    def _load(self, table: bigquery.Table, uris: list[str]) -> None:
        config = bigquery.LoadJobConfig(
            source_format="PARQUET",
            parquet_options=bigquery.ParquetOptions.from_api_repr({"enableListInference": True}),
            # If it had to infer the schema, BigQuery would take a DATETIME for a TIMESTAMP.
            schema=table.schema,
            create_disposition="CREATE_NEVER",
            write_disposition="WRITE_APPEND",
            labels=self._labels,
        )
        if self._key:
            config.destination_encryption_configuration = self._key
        self._jobs.run(
            f"load {table.table_id}",
            lambda job_id: self._client.load_table_from_uri(uris, table, job_id, job_config=config, **ONCE),
        )

    def save(self, name: str, sql: str, parameters: Parameters | None = None) -> None:
        config = self._query_config(parameters)
        config.destination = self._table(name)
        config.write_disposition = "WRITE_TRUNCATE"
        if self._key:
            config.destination_encryption_configuration = self._key
        self._run_sql(f"write {name}", with_untyped(sql, parameters), config)

    def copy(self, source: str, destination: str) -> None:
        config = bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE", labels=self._labels)
        if self._key:
            config.destination_encryption_configuration = self._key
        tables = self._table(source), self._table(destination)
        self._with_table(destination, "rename the access policies of", self._protections.give_way)
        try:
            self._jobs.run(
                f"copy {source} to {destination}",
                lambda job_id: self._client.copy_table(*tables, job_id, job_config=config, **ONCE),
            )
        finally:
            self._with_table(destination, "rename the access policies of", self._protections.take_names_back)

    def protect_like(self, table: str, model: str) -> None:
        def carry_over(found: bigquery.Table) -> None:
            self._protections.carry_over(found, self._client.get_table(self._table(table), **ONCE))

        self._with_table(model, f"give {table} the access policies of", carry_over)

    def require_every_row(self, table: str, member: str) -> None:
        """Refuse if row access policies hide any of the table from this account, which IAM knows as `member`."""
        self._with_table(table, "read", lambda found: bigquery_policies.require_every_row(self._client, found, member))

    def _has_row_policies(self, table: bigquery.Table) -> bool:
        config = self._query_config(None)
        config.use_query_cache = False
        job = self._run_sql(f"count {table.table_id}", f"SELECT COUNT(*) FROM {self.ref(table.table_id)}", config)
        return bigquery_policies.shows_row_policies(job)

    def _with_table(self, name: str, doing: str, act: Callable[[bigquery.Table], None]) -> None:
        """Do nothing if there is no such table."""
        self._call(f"{doing} {name}", lambda: act(found) if (found := self._find(name)) else None)

    def discard_deleted(self) -> None:
        """BigQuery does so by itself, once the dataset's time travel and fail-safe periods have passed."""

    def drop(self, name: str) -> None:
        self._call(f"drop {name}", lambda: self._client.delete_table(self._table(name), not_found_ok=True, **ONCE))

    def _table(self, name: str) -> bigquery.TableReference:
        """The name may be `table`, `dataset.table` or `project.dataset.table`."""
        parts = name.rsplit(".", 2)
        project, dataset, table = [self._dataset.project, self._dataset.dataset_id][: 3 - len(parts)] + parts
        return bigquery.DatasetReference(project, dataset).table(table)

    def _new_table(self, name: str, schema: pa.Schema) -> bigquery.Table:
        table = bigquery.Table(self._table(name), schema_fields(schema))
        if self._key:
            table.encryption_configuration = self._key
        return table

    def _find(self, name: str) -> bigquery.Table | None:
        try:
            return self._client.get_table(self._table(name), **ONCE)
        except exceptions.NotFound:
            return None

    def _create_or(self, table: bigquery.Table, update: Callable[[bigquery.Table], None]) -> None:
        """An update carries the etag of what was read, so it cannot undo a change made in between."""
        try:
            if (found := self._find(table.table_id)) is None:
                self._client.create_table(table, **ONCE)
            elif (found.table_type == "VIEW") != bool(table.view_query):
                raise ServiceError(
                    f"{found.reference} is a {found.table_type} that Headrace did not make. "
                    "Remove it, or change the spec's name or gcp.dataset."
                )
            else:
                update(found)
        except (exceptions.Conflict, exceptions.PreconditionFailed) as error:
            raise ServiceError(f"Another process changed {table.table_id}. Try again.", transient=True) from error

    def _query_config(self, parameters: Parameters | None) -> bigquery.QueryJobConfig:
        return bigquery.QueryJobConfig(
            default_dataset=self._dataset, query_parameters=query_parameters(parameters), labels=self._labels
        )

    def _run_sql(self, doing: str, sql: str, config: bigquery.QueryJobConfig) -> bigquery.QueryJob:
        return self._jobs.run(
            doing, lambda job_id: self._client.query(sql, config, job_id, job_retry=None, **ONCE), sql=True
        )

    def _call(self, doing: str, call: Callable[[], T], sql: bool = False) -> T:
        def attempt() -> T:
            try:
                return call()
            except (exceptions.BadRequest, exceptions.NotFound) as error:
                raise failure(doing, reason(error), explanation(error), error.code, sql) from error

        return BIGQUERY.call(doing, attempt, self._patience_seconds)
