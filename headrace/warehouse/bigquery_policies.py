"""Giving one BigQuery table the row access policies and policy tags of another.

A copy job replaces these along with the rows, so the table that it copies must have them first.
"""

from collections.abc import Callable
from typing import Any

from google.api_core import exceptions
from google.cloud import bigquery

from headrace.errors import ServiceError
from headrace.rest import TIMEOUT_SECONDS, explanation, paged, reason
from headrace.warehouse.bigquery_jobs import ONCE

Resource = dict[str, Any]

#: What people set on a column, and a spec does not.
_ANNOTATIONS = ("policyTags", "dataPolicies", "description")


def carry_over(client: bigquery.Client, model: bigquery.Table, table: bigquery.Table) -> None:
    """This is safe to repeat."""
    try:
        _annotate_columns(client, model, table)
        # Google's client has no methods for row access policies, so its connection sends the requests.
        _match_row_policies(client._connection.api_request, model, table)
    except (exceptions.Forbidden, exceptions.BadRequest) as error:
        if reason(error) not in ("accessDenied", "invalid", "invalidQuery"):
            raise
        denied = isinstance(error, exceptions.Forbidden)
        fix = "Grant the account roles/bigquery.dataOwner on the dataset" if denied else "Change or drop that policy"
        raise ServiceError(
            f"Cannot keep any row access policies and policy tags of {model.table_id} on the table that replaces it: "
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


def _match_row_policies(request: Callable[..., Resource], model: bigquery.Table, table: bigquery.Table) -> None:
    def send(method: str, to: bigquery.Table, path: str = "", body: Resource | None = None, **query: Any) -> Resource:
        address = f"{to.path}/rowAccessPolicies{path}"
        return request(method=method, path=address, query_params=query, data=body, timeout=TIMEOUT_SECONDS)

    def filters(of: bigquery.Table) -> dict[str, str]:
        def page(token: str | None) -> tuple[list[Resource], str | None]:
            reply = send("GET", of, "", None, **({"pageToken": token} if token else {}))
            return reply.get("rowAccessPolicies", []), reply.get("nextPageToken")

        return {policy["rowAccessPolicyReference"]["policyId"]: policy["filterPredicate"] for policy in paged(page)}

    wanted, present = filters(model), filters(table)
    for name, predicate in wanted.items():
        bindings = send("POST", model, f"/{name}:getIamPolicy", {"options": {}}).get("bindings", [])
        policy = {
            "rowAccessPolicyReference": table.reference.to_api_repr() | {"policyId": name},
            "filterPredicate": predicate,
            "grantees": [member for binding in bindings for member in binding["members"]],
        }
        method, path = ("PUT", f"/{name}") if name in present else ("POST", "")
        send(method, table, path, policy)
    for name in present.keys() - wanted.keys():
        send("DELETE", table, f"/{name}", force="true")
