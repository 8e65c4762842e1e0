"""The part of BigQuery's REST API that Headrace calls, on the local warehouse's engine, for one dataset.

It refuses some things that BigQuery does and DuckDB does not. A job is DONE only when it is next asked about.
"""

import base64
import re
import uuid
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import sqlglot
from google.cloud.bigquery import ArrayQueryParameter, ScalarQueryParameter, SchemaField
from sqlglot import TokenType, exp

from headrace.errors import Conflict, QueryError
from headrace.infra.local.database import Database
from headrace.schema import extends, unmarked
from headrace.services.warehouse import Table
from headrace.services.warehouse.bigquery_types import arrow_schema, schema_fields
from headrace.sql import parse
from tests.support.http import Refusal, Server, page

PROJECT = r"/bigquery/v2/projects/[^/]+"
TABLES = PROJECT + r"/datasets/([^/]+)/tables"
OLDER_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN"}
DML = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
CALLER = "user:caller@example.com"
#: What roles/bigquery.dataOwner has and roles/bigquery.dataEditor lacks.
OWNERS_ONLY = {"bigquery.rowAccessPolicies.list", "bigquery.rowAccessPolicies.create"}


class FakeBigQuery(Server):
    ROUTES = (
        ("POST /v1/projects/[^/]+:testIamPermissions", "_test_permissions"),
        (f"POST {TABLES}/[^/]+:testIamPermissions", "_test_permissions"),
        (f"GET {TABLES}/([^/]+)/data", "_list_rows"),
        (f"GET {PROJECT}/datasets/([^/]+)", "_dataset"),
        (f"POST {PROJECT}/datasets", "_create_dataset"),
        (f"GET {TABLES}", "_list_tables"),
        (f"POST {TABLES}", "_create_table"),
        (f"GET {TABLES}/([^/]+)", "_table"),
        (f"GET {TABLES}/([^/]+)/rowAccessPolicies", "_list_policies"),
        (f"POST {TABLES}/([^/]+)/rowAccessPolicies/([^/]+):getIamPolicy", "_grantees"),
        (f"(?:POST|PUT) {TABLES}/([^/]+)/rowAccessPolicies(?:/[^/]+)?", "_set_policy"),
        (f"DELETE {TABLES}/([^/]+)/rowAccessPolicies/([^/]+)", "_delete_policy"),
        (f"PATCH {TABLES}/([^/]+)", "_patch_table"),
        (f"DELETE {TABLES}/([^/]+)", "_delete_table"),
        (f"(?:POST|PUT) {PROJECT}/datasets/[^/]+/routines(?:/[^/]+)?", "_set_routine"),
        (f"POST {PROJECT}/jobs", "_insert_job"),
        (f"GET {PROJECT}/jobs/([^/]+)", "_job"),
        (f"GET {PROJECT}/queries/([^/]+)", "_rows"),
    )
    page_size = 1000

    def __init__(self, folder, storage):
        self.database = Database(folder)
        self.datasets, self.tables, self.jobs = {}, {}, {}
        #: For each table, its row access policies by name, each a filter and its grantees.
        self.policies = defaultdict(dict)
        #: Each table function, as a query that has a parameter for each of its arguments, and their names.
        self.functions = {}
        #: For each of the next jobs, a Refusal that it ends in without doing anything, or None.
        self.job_failures = []
        self._storage = storage
        self._results = {}
        super().__init__()

    def close(self):
        super().close()
        self.database.close()

    def ran(self, statement, parameters):
        """Called with each statement that has succeeded, for `make test-sql` to analyze it."""

    def _dataset(self, _, name):
        if name not in self.datasets:
            raise Refusal(404, "notFound", f"Not found: Dataset project:{name}")
        return self.datasets[name]

    def _create_dataset(self, request):
        return self.datasets.setdefault(request.json["datasetReference"]["datasetId"], request.json)

    def _list_tables(self, request, dataset):
        self._dataset(request, dataset)
        tables, more = page(request, [self._table(request, dataset, n) for n in self.database.tables()], self.page_size)
        return ({"tables": tables} if tables else {}) | more

    def _table(self, request, dataset, name):
        project = self._dataset(request, dataset)["datasetReference"]["projectId"]
        if (schema := self.database.schema(name)) is None:
            raise Refusal(404, "notFound", f"Not found: Table {project}:{dataset}.{name}")
        stored = self.tables.setdefault(name, {"etag": uuid.uuid4().hex})
        return stored | {
            "tableReference": {"projectId": project, "datasetId": dataset, "tableId": name},
            "type": "VIEW" if "view" in stored else "TABLE",
            "schema": _with_tags(_shown(schema), stored.get("schema", {})),
        }

    def _sees_every_row(self, table):
        policies = self.policies[table].values()
        return not policies or any(predicate == "TRUE" and CALLER in grantees for predicate, grantees in policies)

    def _require_every_row(self, table):
        if not self._sees_every_row(table):
            text = f"Access Denied: User does not have full access for table {table} due to row access policies."
            raise Refusal(403, "accessDenied", text)

    def _as_caller(self, sql):
        """The statement as it runs for the caller, who can change a table only if no policy hides any of it."""
        if not any(self.policies.values()):
            return sql
        tree = parse(sql)
        if isinstance(tree, DML):
            self._require_every_row(tree.this.find(exp.Table).name)
        hidden = [table for table in tree.find_all(exp.Table) if not self._sees_every_row(table.name)]
        for table in hidden:
            filters = [predicate for predicate, grantees in self.policies[table.name].values() if CALLER in grantees]
            visible = f"SELECT * FROM main.`{table.name}` WHERE {' OR '.join(filters) or 'FALSE'}"
            table.replace(parse(visible).subquery(table.alias_or_name))
        return tree.sql("bigquery") if hidden else sql

    def _list_rows(self, request, dataset, table):
        _require(self._table(request, dataset, table)["type"] == "TABLE", "Cannot list a table of type VIEW.")
        self._require_every_row(table)
        rows = self.database.query(f"SELECT * FROM `{table}` LIMIT {int(request.query['maxResults'])}")
        return {"rows": [_cell(row) for row in rows.to_pylist()]}

    def _list_policies(self, request, dataset, table):
        self._require_permission("bigquery.rowAccessPolicies.list")
        self._table(request, dataset, table)
        listed = [
            {"rowAccessPolicyReference": {"policyId": name}, "filterPredicate": predicate}
            for name, (predicate, _) in self.policies[table].items()
        ]
        policies, more = page(request, listed, 1)
        return ({"rowAccessPolicies": policies} if policies else {}) | more

    def _grantees(self, _, dataset, table, name):
        return {"bindings": [{"role": "roles/bigquery.filteredDataViewer", "members": self.policies[table][name][1]}]}

    def _set_policy(self, request, dataset, table):
        self._require_permission("bigquery.rowAccessPolicies.create")
        reference, predicate = request.json["rowAccessPolicyReference"], request.json["filterPredicate"]
        _require(reference["tableId"] == table, "The reference names another table")
        _require((reference["policyId"] in self.policies[table]) == (request.method == "PUT"), "Wrong method")
        for column in parse(f"SELECT {predicate}").find_all(exp.Column):
            _require(column.name in self.database.schema(table).names, f"Unrecognized name: {column.name}")
        self.policies[table][reference["policyId"]] = predicate, request.json["grantees"]
        return request.json

    def _delete_policy(self, request, dataset, table, name):
        _require(len(self.policies[table]) > 1 or request.query.get("force") == "true", "It is the last policy")
        del self.policies[table][name]
        return {}

    def _create_table(self, request, dataset):
        self._require_permission("bigquery.tables.create")
        self._dataset(request, dataset)
        name = request.json["tableReference"]["tableId"]
        if self.database.schema(name) is not None:
            raise Refusal(409, "duplicate", f"Already Exists: Table {name}")
        return self._define(request, dataset, name)

    def _patch_table(self, request, dataset, name):
        table = self._table(request, dataset, name)
        if request.headers.get("if-match", table["etag"]) != table["etag"]:
            raise Refusal(412, "conditionNotMet", "Precondition check failed.")
        if "schema" in request.json and not _only_adds(_schema(table), _schema(request.json)):
            raise Refusal(400, "invalid", "Provided Schema does not match Table")
        return self._define(request, dataset, name)

    def _define(self, request, dataset, name):
        if view := request.json.get("view"):
            _require(view["useLegacySql"] is False, "A view is legacy SQL unless it says otherwise")
            self.database.ensure_view(name, _checked(view["query"], default_dataset=None))
            self.ran(view["query"], [])
        else:
            self.database.ensure_table(Table(name, _schema(request.json)))
        self.tables[name] = self.tables.get(name, {}) | request.json | {"etag": uuid.uuid4().hex}
        return self._table(request, dataset, name)

    def _delete_table(self, request, dataset, name):
        self._table(request, dataset, name)
        self.database.drop(name)
        del self.tables[name]
        self.policies.pop(name, None)
        return {}

    def _set_routine(self, request):
        routine, name = request.json, request.json["routineReference"]["routineId"]
        if request.method == "POST" and name in self.functions:
            raise Refusal(409, "duplicate", f"Already Exists: Routine {name}")
        _require(routine["routineType"] == "TABLE_VALUED_FUNCTION", "Expected a table function")
        kinds = {each["name"]: each["dataType"]["typeKind"] for each in routine["arguments"]}
        query = re.sub(rf"\b({'|'.join(kinds)})\b", r"@\1", routine["definitionBody"])
        self.functions[name] = _checked(query, default_dataset=None), list(kinds)
        self.ran(query, [{"name": name, "parameterType": {"type": kind}} for name, kind in kinds.items()])
        return routine

    def _insert_job(self, request):
        job = request.json
        self._require_permission("bigquery.jobs.create")
        if job["configuration"].get("dryRun"):
            _require(job["configuration"]["query"]["query"].startswith("CREATE TABLE"), "Expected a table's DDL")
            self._require_permission("bigquery.tables.create")
            return job | {"status": {"state": "DONE"}}
        job_id = job["jobReference"]["jobId"]
        if job_id in self.jobs:
            raise Refusal(409, "duplicate", f"Already Exists: Job {job_id}")
        self.jobs[job_id] = job
        job["status"] = {"state": "DONE"}
        (kind,) = job["configuration"].keys() & {"query", "load", "copy"}
        if job["configuration"][kind].get("query", "").startswith("BEGIN"):
            job["statistics"] = {"query": {"statementType": "SCRIPT"}}
        try:
            if self.job_failures and (failure := self.job_failures.pop(0)):
                raise failure
            if job["jobReference"].get("location") not in [dataset["location"] for dataset in self.datasets.values()]:
                raise Refusal(404, "notFound", "Not found: Dataset was not found in location")
            config = job["configuration"][kind]
            self._results[job_id] = getattr(self, f"_run_{kind}")(config)
            if kind == "query" and "statistics" not in job:
                job["statistics"] = self._statistics(config["query"])
            for statement in _statements(config.get("query", "")):
                self.ran(statement, config.get("queryParameters", []))
        except Refusal as refusal:
            job["status"]["errorResult"] = refusal.detail
        except QueryError as error:
            job["status"]["errorResult"] = {"reason": "invalidQuery", "message": str(error)}
        return job | {"status": {"state": "RUNNING"}}

    def _statistics(self, sql):
        if any(policies and f".{table}`" in sql for table, policies in self.policies.items()):
            return {"rowLevelSecurityStatistics": {"rowLevelSecurityApplied": True}}
        return {"query": {"totalBytesProcessed": "0"}}

    def _job(self, request, job_id):
        job = self.jobs.get(job_id)
        if not job or request.query.get("location") != job["jobReference"]["location"]:
            raise Refusal(404, "notFound", f"Not found: Job {job_id}")
        return job

    def _rows(self, request, job_id):
        reply = {"jobReference": self._job(request, job_id)["jobReference"], "jobComplete": True}
        if (result := self._results[job_id]) is None:
            return reply
        rows, more = page(request, result, self.page_size)
        reply |= {"schema": _shown(result.schema), "totalRows": str(len(result))}
        reply |= {"rows": [_cell(row) for row in rows.to_pylist()]} if len(rows) else {}
        return reply | ({"pageToken": more["nextPageToken"]} if more else {})

    def _run_query(self, config):
        _require(config["useLegacySql"] is False, "A query is legacy SQL unless it says otherwise")
        parameters = {given["name"]: _parameter(given) for given in config.get("queryParameters", [])}
        statements, dataset = _statements(config["query"]), config.get("defaultDataset")
        selects = len(statements) == 1 and isinstance(parse(statements[0]), exp.Query)
        _require(selects or not [key for key in config if key.startswith("destination")], "Only a SELECT has a result")
        if len(statements) > 1:
            return self._run_transaction(statements, dataset, parameters)
        sql = self._as_caller(_checked(statements[0], dataset))
        if "destinationTable" in config:
            _require(config["writeDisposition"] == "WRITE_TRUNCATE", "Already Exists")
            return self.database.save(config["destinationTable"]["tableId"], sql, parameters)
        result = self.database.query(sql, parameters)
        return result if selects else None

    def _run_transaction(self, statements, dataset, parameters):
        begin, guard, *changes, commit = statements
        _require((begin, commit) == ("BEGIN TRANSACTION", "COMMIT TRANSACTION"), "Expected one transaction")
        _require(all(isinstance(parse(change), DML) for change in changes), "DDL is not supported in a transaction")
        choice = parse(_checked(guard, dataset)).selects[0]
        try:
            changes = [self._as_caller(_checked(change, dataset)) for change in changes]
            self.database.transact(changes, parameters, choice.this.sql("bigquery"))
        except Conflict:
            message = choice.args["false"].find(exp.Literal).name
            raise Refusal(400, "invalidQuery", f"Query error: {message} at [3:1]") from None

    def _run_load(self, config):
        name = config["destinationTable"]["tableId"]
        schema = self.database.schema(name)
        _require(config["sourceUris"] and config["writeDisposition"] == "WRITE_APPEND", "Expected files to append")
        _require(config["sourceFormat"] == "PARQUET" and config["parquetOptions"]["enableListInference"], "No lists")
        _require(schema.equals(pa.schema(map(unmarked, schema)), check_metadata=True), "Unsupported field type: JSON")
        files = []
        for uri in config["sourceUris"]:
            if (content := self._storage.content(uri)) is None:
                raise Refusal(404, "notFound", f"Not found: URI {uri}")
            files.append(pq.read_table(pa.BufferReader(content)))
            _require(all(field in list(schema) for field in files[-1].schema), f"Provided Schema does not match {uri}")
        self.database.append(name, pa.concat_tables(files))

    def _run_copy(self, config):
        source, destination = config["sourceTables"][0]["tableId"], config["destinationTable"]["tableId"]
        layout = {key: self.tables.get(source, {}).get(key) for key in ("timePartitioning", "clustering")}
        if existing := self.tables.get(destination):
            _require(all(existing.get(key) == layout[key] for key in layout), "Incompatible partitioning")
        self._require_every_row(source)
        _require(not self.policies[source].keys() & self.policies[destination].keys(), "A policy's name is taken")
        self.database.copy(source, destination)
        schema = self.tables.get(source, {}).get("schema", {})
        self.tables[destination] = layout | {"etag": uuid.uuid4().hex, "schema": schema}
        self.policies[destination] = dict(self.policies[source])


def _require(condition, complaint):
    if not condition:
        raise Refusal(400, "invalid", complaint)


def _parameter(given):
    if "arrayType" in given["parameterType"]:
        return ArrayQueryParameter.from_api_repr(given).values
    return ScalarQueryParameter.from_api_repr(given).value


def _statements(script):
    ends = [token.start for token in sqlglot.tokenize(script, "bigquery") if token.token_type == TokenType.SEMICOLON]
    parts = (script[start + 1 : end].strip() for start, end in zip([-1, *ends], [*ends, None], strict=True))
    return [part for part in parts if part]


def _checked(sql, default_dataset):
    """The statement with bare table names, if it keeps the rules that DuckDB would forgive."""
    tree = parse(sql)
    _require(not isinstance(tree, exp.Update | exp.Delete) or tree.args.get("where"), "DML must have a WHERE clause")
    reserved = sqlglot.Dialect.get_or_raise("bigquery").generator_class.RESERVED_KEYWORDS
    for name in tree.find_all(exp.Identifier):
        after_dot = isinstance(name.parent, exp.Column) and name.parent.table and name.parent.this is name
        _require(name.quoted or after_dot or name.name.lower() not in reserved, f"Unexpected keyword {name.name}")
    defined = {cte.alias for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        _require(table.db or default_dataset or table.name in defined, f"{table.name} must be qualified with a dataset")
        if table.db:
            table.set("catalog", None)
            table.set("db", exp.to_identifier("main"))
    return tree.sql("bigquery")


def _only_adds(old, new):
    return all(field.name in new.names and extends(new.field(field.name), field) for field in old)


def _schema(table):
    return arrow_schema(map(SchemaField.from_api_repr, table["schema"]["fields"]))


def _shown(schema):
    def older(field):
        children = {"fields": [older(child) for child in field["fields"]]} if field.get("fields") else {}
        return field | {"type": OLDER_NAMES.get(field["type"], field["type"])} | children

    return {"fields": [older(field.to_api_repr()) for field in schema_fields(schema)]}


def _with_tags(shown, given):
    """A schema or a field, with the policy tags that it was last given at any depth."""
    children = {child["name"]: child for child in given.get("fields", [])}
    fields = [_with_tags(child, children.get(child["name"], {})) for child in shown.get("fields", [])]
    return shown | {key: value for key, value in [("fields", fields), ("policyTags", given.get("policyTags"))] if value}


def _cell(value):
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {"f": [{"v": _cell(item)} for item in value.values()]}
    if isinstance(value, list):
        return [{"v": _cell(item)} for item in value]
    if isinstance(value, datetime) and value.tzinfo:
        return str((value - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value).lower()
