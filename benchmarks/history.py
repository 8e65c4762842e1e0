"""Publishing a day whose keys have to be compared with those of a year of published days."""

import os
import time
from collections.abc import Iterator

import psutil

from benchmarks import events
from benchmarks.rig import Rig, rig, verify
from headrace import Pipeline
from headrace.services import clients
from headrace.services.endpoints import Endpoints

EVENTS_A_DAY = 50_000
OTHER_DAYS = 364
ROUNDS = 5


def history() -> Iterator[str]:
    with rig() as bench:
        pipeline, path = Pipeline(bench.folder / "pipeline.yaml"), bench.folder / "day.jsonl"
        answer = events.write(path, EVENTS_A_DAY)
        pipeline.load(path)
        alone = _least_cost(bench, pipeline)
        _publish_earlier_days(bench)
        among = _least_cost(bench, pipeline)
        bench.verify(f"events_daily WHERE event_date = '{events.DAY}'", answer)
        verify("the year", pipeline.query("SELECT COUNT(*) FROM events")[0][0].as_py(), answer.rows * (OTHER_DAYS + 1))
    yield (
        f"publishing one day among {OTHER_DAYS + 1} of {answer.rows:,} rows: {among[0] / alone[0]:.2f} times the time "
        f"({alone[0]:.2f} s alone), and {among[1] / alone[1]:.2f} times the CPU time ({alone[1]:.2f} s alone)"
    )


def _least_cost(bench: Rig, pipeline: Pipeline) -> tuple[float, float]:
    """The seconds and the CPU seconds of a replay, with no start-up. The machine's other load only adds to them."""
    services, costs = psutil.Process(Endpoints.read(bench.home).pid), []

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), sum(os.times()[:4]) + sum(services.cpu_times()[:2])

    for _ in range(ROUNDS):
        before, [day], after = clocks(), pipeline.replay(events.DAY), clocks()
        verify("the replay", day.status, "published")
        costs.append((after[0] - before[0], after[1] - before[1]))
    return min(seconds for seconds, _ in costs), min(cpu for _, cpu in costs)


def _publish_earlier_days(bench: Rig) -> None:
    """Each gets a run and as many rows, under random keys. The spec's columns stay null, since no replay reads them."""
    warehouse, day = clients.warehouse(bench.target), f"event_date = '{events.DAY}'"
    earlier = "DATE_SUB(event_date, INTERVAL n DAY)"
    for first in range(1, OTHER_DAYS + 1, 7):
        week = f"UNNEST(GENERATE_ARRAY({first}, {min(first + 6, OTHER_DAYS)})) AS n"
        warehouse.query(
            f"""INSERT INTO events_daily (event_date, _key, _message_id, _publish_time)
                SELECT {earlier}, MD5(CONCAT(id, CAST(n AS STRING))), '1', _publish_time
                FROM events_daily, {week} WHERE {day} ORDER BY n"""
        )
    warehouse.query(
        f"""INSERT INTO events_runs SELECT run.* REPLACE ({earlier} AS event_date, CAST(n AS STRING) AS run_id)
            FROM events_runs AS run, UNNEST(GENERATE_ARRAY(1, {OTHER_DAYS})) AS n WHERE {day} AND is_current"""
    )
