"""Reading Cloud Monitoring, which is the only service that says how far a subscription or a Dataflow job has got."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from headrace.services.rest import Service, paged
from headrace.target import Target

#: A stand-in for Dataflow answers for its metrics too, so that no run is partly on stand-ins and partly real.
MONITORING = Service(
    "Cloud Monitoring", "monitoring.googleapis.com", "roles/monitoring.viewer on the project", "DATAFLOW_EMULATOR_HOST"
)


def samples(
    target: Target, metric: str, labels: Mapping[str, str], start: datetime, end: datetime
) -> list[tuple[datetime, int]]:
    """The times and values of a whole-number gauge. Google samples it each minute, and shows it minutes later."""
    conditions = {"metric.type": metric, **labels}
    query = {
        "filter": " AND ".join(f"{name} = {json.dumps(value)}" for name, value in conditions.items()),
        "interval.startTime": start.isoformat(),
        "interval.endTime": end.isoformat(),
    }
    path = f"/v3/projects/{target.project}/timeSeries"

    def page(token: str | None) -> tuple[list[Any], str | None]:
        reply = MONITORING.call(
            f"read {metric}",
            lambda: MONITORING.request("GET", path, params=query | {"pageToken": token}),
            target.patience_seconds,
        )
        return reply.get("timeSeries", []), reply.get("nextPageToken")

    return [
        (datetime.fromisoformat(point["interval"]["endTime"]), int(point["value"]["int64Value"]))
        for series in paged(page)
        for point in series.get("points", [])
    ]
