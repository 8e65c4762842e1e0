"""The files of the local broker and warehouse, in which deleted bytes stay until the files are written anew."""

from headrace.services.warehouse.local import LocalWarehouse
from headrace.target import Target


def rewrite(target: Target) -> None:
    """The services' other callers wait meanwhile. On Google Cloud there is nothing to do."""
    if target.is_local:
        LocalWarehouse(target.site, target.patience_seconds).rewrite_files()
