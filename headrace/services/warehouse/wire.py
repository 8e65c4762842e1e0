"""How a Warehouse call, or its failure, travels to the local services and back as JSON."""

import base64
import json
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from headrace.errors import QueryError
from headrace.services.warehouse import Table


def dumps(value: Any) -> bytes:
    return json.dumps(value, default=_tagged).encode()


def loads(content: bytes) -> Any:
    return json.loads(content, object_hook=_untagged)


def _tagged(value: Any) -> dict[str, Any]:
    if isinstance(value, date):
        return {"$time" if isinstance(value, datetime) else "$date": value.isoformat()}
    if isinstance(value, time):
        return {"$time_of_day": value.isoformat()}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, pa.Schema):
        return {"$schema": base64.b64encode(value.serialize()).decode()}
    if isinstance(value, Table):
        return {"$table": [value.name, value.schema]}
    raise QueryError(f"a {type(value).__name__} cannot be a parameter. Give text, a number, a time or a list of them.")


def _untagged(value: dict[str, Any]) -> Any:
    match value:
        case {"$time": text}:
            return datetime.fromisoformat(text)
        case {"$date": text}:
            return date.fromisoformat(text)
        case {"$time_of_day": text}:
            return time.fromisoformat(text)
        case {"$decimal": text}:
            return Decimal(text)
        case {"$bytes": text}:
            return base64.b64decode(text)
        case {"$schema": text}:
            return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
        case {"$table": [name, schema]}:
            return Table(name, schema)
    return value
