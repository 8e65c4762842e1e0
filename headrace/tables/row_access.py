"""Refusing to work on tables of which BigQuery's row access policies show this account only a part.

A command that saw only some rows would miss a person whom it was to erase, or judge a day wrongly, and not know it.
"""

from typing import cast

from headrace.services import clients
from headrace.tables.ownership import OWNERS, owned_by
from headrace.target import Target


def require_every_row(target: Target) -> None:
    if target.is_local:
        return
    # Google's clients are slow to import.
    from headrace.services.permissions import member
    from headrace.services.warehouse.bigquery import BigQueryWarehouse

    warehouse, caller = cast(BigQueryWarehouse, clients.warehouse(target)), member()
    names = warehouse.tables()
    if OWNERS in names:
        names = [
            *owned_by(warehouse, target.name),
            *(name for name in names if name.startswith(f"{target.name}__held_")),
        ]
    else:  # Owners are recorded by the first command that writes after an upgrade from version 1 of the tables.
        names = [name for name in names if name.startswith(f"{target.name}_")]
    for name in names:
        warehouse.require_every_row(name, caller)
