"""BigQuery's row access policies and policy tags: working under them, and keeping them on a table that is replaced.

A copy job replaces these along with the rows, so the table that it copies must have them first.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from google.api_core import exceptions
from google.cloud import bigquery

from headrace.errors import ServiceError
from headrace.services.rest import TIMEOUT_SECONDS, explanation, paged, reason
from headrace.services.warehouse.bigquery_jobs import ONCE

Resource = dict[str, Any]
#: A table's row access policies by name, each as its filter and its grantees.
Policies = dict[str, tuple[str, list[str]]]

#: What people set on a column, and a spec does not.
_ANNOTATIONS = ("policyTags", "dataPolicies", "description")
#: Added to the name of a policy whose table is about to be replaced.
_OUTGOING = "__headrace_outgoing"


def require_every_row(client: bigquery.Client, table: bigquery.Table, member: str) -> None:
    """Under row access policies a query silently leaves rows out, but listing rows is refused to such an account."""
    if table.table_type != "TABLE":
        return
    try:
        with suppress(exceptions.NotFound):
            next(iter(client.list_rows(table, max_results=1, **ONCE)), None)
    except exceptions.Forbidden as error:
        if reason(error) != "accessDenied":
            raise
        raise ServiceError(
            f"This command must see all of {table.table_id}, and nothing was changed: "
            f"{explanation(error).rstrip('. ')}. If the table has row access policies, have its owner run:\n"
            f"  CREATE ROW ACCESS POLICY headrace ON `{table.reference}` GRANT TO ('{member}') FILTER USING (TRUE)\n"
            "If it has none, grant this account roles/bigquery.dataEditor, and the right to read any tagged columns."
        ) from error


def shows_row_policies(job: bigquery.QueryJob) -> bool:
    """Whether a query read a table that has row access policies. BigQuery says so, and also hides the bytes read."""
    statistics = job._properties.get("statistics", {})
    applied = statistics.get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied")
    return bool(applied) or job.total_bytes_processed is None


class Protections:
    """Each method is safe to repeat, and at no step does a table that had row access policies have none."""

    def __init__(self, client: bigquery.Client, has_row_policies: Callable[[bigquery.Table], bool]) -> None:
        """`has_row_policies` is asked when this account may not list them, as a mere editor of the dataset may not."""
        self._client, self._has_row_policies = client, has_row_policies

    def carry_over(self, model: bigquery.Table, table: bigquery.Table) -> None:
        with _explained(model):
            _annotate_columns(self._client, model, table)
            wanted = self._read(model)
            self._change(table, lambda _: _own_names(wanted))

    def give_way(self, table: bigquery.Table) -> None:
        """Rename the policies of a table that is about to be copied over, since a copy fails if a name collides."""
        with _explained(table):
            self._change(table, lambda found: {name + _OUTGOING: rule for name, rule in _own_names(found).items()})

    def take_names_back(self, table: bigquery.Table) -> None:
        """Undo `give_way`. A policy that the copy has brought takes the place of the renamed one."""
        with _explained(table):
            self._change(table, _own_names)

    def _change(self, table: bigquery.Table, change: Callable[[Policies], Policies]) -> None:
        present = self._read(table)
        wanted = change(present)
        for name, (predicate, grantees) in wanted.items():
            if present.get(name) != wanted[name]:
                reference = table.reference.to_api_repr() | {"policyId": name}
                policy = {"rowAccessPolicyReference": reference, "filterPredicate": predicate, "grantees": grantees}
                method, path = ("PUT", f"/{name}") if name in present else ("POST", "")
                self._send(method, table, path, policy)
        for name in present.keys() - wanted.keys():
            self._send("DELETE", table, f"/{name}", force="true")

    def _read(self, table: bigquery.Table) -> Policies:
        def page(token: str | None) -> tuple[list[Resource], str | None]:
            reply = self._send("GET", table, "", None, **({"pageToken": token} if token else {}))
            return reply.get("rowAccessPolicies", []), reply.get("nextPageToken")

        def grantees(name: str) -> list[str]:
            bindings = self._send("POST", table, f"/{name}:getIamPolicy", {"options": {}}).get("bindings", [])
            return sorted(member for binding in bindings for member in binding["members"])

        try:
            filters = {each["rowAccessPolicyReference"]["policyId"]: each["filterPredicate"] for each in paged(page)}
        except exceptions.Forbidden as error:
            if reason(error) != "accessDenied" or self._has_row_policies(table):
                raise
            return {}
        return {name: (predicate, grantees(name)) for name, predicate in filters.items()}

    def _send(self, method: str, to: bigquery.Table, path: str, body: Resource | None = None, **query: Any) -> Resource:
        """Google's client has no methods for row access policies, so its connection sends the requests."""
        return self._client._connection.api_request(
            method, f"{to.path}/rowAccessPolicies{path}", query_params=query, data=body, timeout=TIMEOUT_SECONDS
        )


def _own_names(policies: Policies) -> Policies:
    """Where a policy is there under both of its names, the one that was not renamed counts."""
    renamed_first = sorted(policies, key=lambda name: not name.endswith(_OUTGOING))
    return {name.removesuffix(_OUTGOING): policies[name] for name in renamed_first}


@contextmanager
def _explained(table: bigquery.Table) -> Iterator[None]:
    try:
        yield
    except (exceptions.Forbidden, exceptions.BadRequest) as error:
        if reason(error) not in ("accessDenied", "invalid", "invalidQuery"):
            raise
        denied = isinstance(error, exceptions.Forbidden)
        fix = "Grant the account roles/bigquery.dataOwner on the dataset" if denied else "Change or drop that policy"
        raise ServiceError(
            f"Cannot keep the row access policies and policy tags of {table.table_id} on the table that replaces it: "
            f"{explanation(error).rstrip('. ')}. {fix}, and run this again."
        ) from error


def _annotate_columns(client: bigquery.Client, model: bigquery.Table, table: bigquery.Table) -> None:
    fields, models = ([field.to_api_repr() for field in each.schema] for each in (table, model))
    if (wanted := _annotated(fields, models)) != fields:
        table.schema = wanted
        client.update_table(table, ["schema"], **ONCE)


def _annotated(fields: list[Resource], models: list[Resource]) -> list[Resource]:
    """Columns are matched by name, at every depth."""
    by_name = {model["name"].lower(): model for model in models}
    result = []
    for field in fields:
        model = by_name.get(field["name"].lower(), {})
        result.append(field | {key: model[key] for key in _ANNOTATIONS if model.get(key)})
        if field.get("fields"):
            result[-1]["fields"] = _annotated(field["fields"], model.get("fields", []))
    return result
