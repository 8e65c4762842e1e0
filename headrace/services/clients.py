"""The clients of a target's services. Each is made on first use, once in each process.

The imports are inside the functions so that a command loads only the client libraries that it uses.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from headrace.target import Target

if TYPE_CHECKING:
    from headrace.services.pubsub import PubSub
    from headrace.services.storage import Store
    from headrace.services.warehouse import Warehouse


@cache
def pubsub(target: Target) -> PubSub:
    from headrace.services.pubsub import PubSub

    return PubSub(target)


@cache
def warehouse(target: Target) -> Warehouse:
    if target.is_local:
        from headrace.services.warehouse.local import LocalWarehouse

        return LocalWarehouse(target.site, target.patience_seconds)
    from headrace.services.warehouse.bigquery import BigQueryWarehouse

    return BigQueryWarehouse(target)


@cache
def store(target: Target) -> Store:
    """The objects of the pipeline's archive. Only `headrace.archive` knows how they are named."""
    from headrace.services.storage import open_store

    return open_store(target.archive_root, target.patience_seconds)
