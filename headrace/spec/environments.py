"""Laying one of a spec's `environments` over the rest of it. infra/terraform/spec.tf does the same."""

from typing import Any

_GCP_REQUIRED = {"project", "region", "bucket"}


def overlaid(document: dict[str, Any], overlay: dict[str, Any]) -> dict[str, Any]:
    """Within a section, the overlay's keys replace the spec's, and the others stay. A blank changes nothing."""
    result = dict(document)
    for key, value in overlay.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = result[key] | {name: inner for name, inner in value.items() if inner is not None}
        elif value is not None:
            result[key] = value
    # The spec's own `gcp` may hold only what its environments share. Without one of them, it then has none.
    gcp = result.get("gcp")
    if document.get("environments") and not overlay.get("gcp") and isinstance(gcp, dict) and _GCP_REQUIRED - set(gcp):
        del result["gcp"]
    return result
