"""The comparisons. Every contender's output is checked, and every ratio is of two figures from this one run."""

import os
import platform
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from itertools import islice, product
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from benchmarks import ageing, events, latency, peers
from benchmarks.commands import commands
from benchmarks.events import DAY, Answer
from benchmarks.feeds import as_messages, awkward, csv_file, nested
from benchmarks.file_kinds import file_kinds
from benchmarks.history import history
from benchmarks.nightly import nightly
from benchmarks.rig import HEADINGS, ROOT, Measured, Rig, rig, verify
from benchmarks.shapes import SHAPES
from benchmarks.start_up import start_up
from benchmarks.studio import studio
from headrace.decode.decoder import Decoder
from headrace.messages import BATCH_MESSAGES
from headrace.services import clients
from headrace.services.endpoints import Endpoints
from headrace.spec import parse_spec
from headrace.tables.startup import prepare

MILLION = 1_000_000
SHAPED_EVENTS = 300_000
SHAPE_ROUNDS = 3
_files = tempfile.TemporaryDirectory(prefix="headrace-bench-")


@cache
def sample(count: int) -> tuple[Path, Answer]:
    path = Path(_files.name) / f"{count}.jsonl"
    return path, events.write(path, count)


def ratio(what: str, ours: Measured, theirs: Measured) -> str:
    return (
        f"{what}: {ours.work_rate / theirs.work_rate:.2f} times the rate ({ours.rate / theirs.rate:.2f} with start-up)"
    )


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def published(bench: Rig, count: int) -> Measured:
    return bench.measure("headrace publish", count, "headrace", "publish", sample(count)[0])


def consumed(bench: Rig, count: int) -> Measured:
    result = bench.measure("headrace consume", count, "headrace", "consume", "--until-idle")
    bench.verify("events_live", sample(count)[1])
    return result


def replayed(bench: Rig, count: int, label: str = "headrace replay") -> Measured:
    result = bench.measure(label, count, "headrace", "replay", "--date", DAY)
    bench.verify("events_daily", sample(count)[1])
    return result


def loaded(bench: Rig, count: int) -> Measured:
    result = bench.measure("headrace load", count, "headrace", "load", sample(count)[0])
    bench.verify("events_daily", sample(count)[1])
    return result


def stream() -> Iterator[str]:
    with rig() as bench:
        before, after, own, stock_subscription = map(bench.subscribe, ("before", "after", "own", "stock"))
        publishing = published(bench, MILLION)
        # The bare loop is so short that the machine's other load moves it, so it runs on both sides of ours.
        early = bench.measure("bare pull and acknowledge, before", None, "bare_loop", before, MILLION)
        ours = consumed(bench, MILLION)
        late = bench.measure("bare pull and acknowledge, after", None, "bare_loop", after, MILLION)
        loop = bench.measure("a hand-written loop into DuckDB", None, "handwritten_loop", own, MILLION)
        bare = replace(
            early,
            events=early.events + late.events,
            seconds=early.seconds + late.seconds,
            work_seconds=early.work_seconds + late.work_seconds,
        )
        stock = bench.measure("Beam's ReadFromPubSub and parse", None, "stock_beam", stock_subscription)
        client = bench.measure(
            "Google's publish()", None, "client_publish", bench.target.topic, sample(MILLION)[0], 200_000
        )
    with sample(MILLION)[0].open("rb") as file:
        verify("stock Beam", stock.report["user_ids"], sum(map(peers.user_id, islice(file, stock.events))))
    verify("the bare loop and Google's client", [bare.events, client.events], [2 * MILLION, 200_000])
    yield (
        f"consume beside stock Beam: {ours.work_rate / stock.work_rate:.0f} times the rate "
        f"({ours.rate / stock.work_rate:.0f} with our start-up)"
    )
    verify("the hand-written loop", loop.report["answer"], [sample(MILLION)[1].rows, sample(MILLION)[1].user_ids])
    yield ratio("consume beside the hand-written loop", ours, loop)
    yield ratio("consume beside the bare loop", ours, bare)
    yield ratio("publish beside Google's client", publishing, client)


def load() -> Iterator[str]:
    path, answer = sample(MILLION)
    dlt = {"python": str(ROOT / ".venv-dlt/bin/python"), "module": "dlt_merge"}
    with rig() as bench:
        ours, again = loaded(bench, MILLION), replayed(bench, MILLION)
        yield _view_beside_daily(bench)
        query = bench.measure("DuckDB's read_json to Parquet", MILLION, "duckdb_file", path)
        with path.open("rb") as lines, (bench.folder / "good.jsonl").open("wb") as good:
            good.writelines(line for line in lines if line.endswith(b"}\n") and b'"many"' not in line)
        arrow = bench.measure("dlt merge, from Arrow", MILLION, "arrow", "good.jsonl", **dlt)
    with rig() as bench:
        rows = bench.measure("dlt merge, row by row", MILLION, "rows", path, **dlt)
    for peer in (query, arrow, rows):
        verify("a peer of load", peer.report["answer"], [answer.rows, answer.user_ids])
    yield ratio("load beside dlt from Arrow", ours, arrow)
    yield ratio("load beside dlt row by row", ours, rows)
    for name, measured in ("load", ours), ("replay", again):
        yield f"{name} beside DuckDB's read_json: {measured.seconds / query.seconds:.1f} times the time, with start-up"


def _view_beside_daily(bench: Rig) -> str:
    services, warehouse = psutil.Process(Endpoints.read(bench.home).pid), clients.warehouse(bench.target)
    seconds, results = {}, {}
    for table in ("events", "events_daily"):
        before = sum(services.cpu_times()[:2])
        for _ in range(20):
            results[table] = warehouse.query(f"SELECT kind, COUNT(*), SUM(amount) FROM {table} GROUP BY 1 ORDER BY 1")
        seconds[table] = sum(services.cpu_times()[:2]) - before
    verify("the view", results["events"], results["events_daily"])
    return (
        f"a query of the view: {seconds['events'] / seconds['events_daily']:.1f} times the warehouse's CPU for _daily"
    )


def small_days() -> Iterator[str]:
    count, answer, results = 36_500, Answer(), []
    [lines] = events.chunks(count, answer, bad_share=0)
    for days in (1, 365):
        with rig() as bench:
            spread = (date.fromisoformat(DAY) + timedelta(peers.user_id(line) % days) for line in lines)
            moved = (line.replace(DAY.encode(), str(day).encode()) for line, day in zip(lines, spread, strict=True))
            (bench.folder / "days.jsonl").write_bytes(b"\n".join(moved))
            results.append(bench.measure(f"load, {days} days", count, "headrace", "load", "days.jsonl"))
            bench.verify("events_daily", answer)
    times = results[1].seconds / results[0].seconds
    yield f"a file of 365 small days: {times:.1f} times the time of the same rows on one day, with start-up"


def pulls() -> Iterator[str]:
    costs = []
    for name in ("plain JSON", "two attributes"):
        with rig() as bench:
            for lines in events.chunks(SHAPED_EVENTS, Answer(), bad_share=0):
                clients.pubsub(bench.target).publish(bench.target.topic, SHAPES[name].messages(lines))
            costs.append(bench.measure(f"pulling, {name}", None, "pulls", bench.target.subscription, SHAPED_EVENTS))
    verify("the pulls", [each.report["with_attributes"] for each in costs], [0, SHAPED_EVENTS])
    yield f"pulling messages with two attributes: {costs[1].work_seconds / costs[0].work_seconds:.2f} times the time"


def feeds() -> Iterator[str]:
    yield from (*awkward(), *csv_file(), *nested())


def replay() -> Iterator[str]:
    count, answer = 5 * MILLION, sample(5 * MILLION)[1]
    with rig() as bench:
        _archive(bench, count)
        ours = replayed(bench, count)
        query = bench.measure(
            "one DuckDB query", count, "duckdb_query", f"{bench.target.archive_root}/e1/dt={DAY}/*.parquet"
        )
    verify("the DuckDB query", query.report["answer"], [answer.rows, answer.user_ids])
    yield (
        f"replay beside one DuckDB query: {ours.work_seconds / query.work_seconds:.2f} times the time "
        f"({ours.seconds / query.seconds:.2f} with start-up)"
    )


def _archive(bench: Rig, count: int) -> None:
    """File the sample as the consumer would."""
    job = prepare(bench.spec, bench.target)
    with sample(count)[0].open("rb") as file:
        for first in range(0, count, BATCH_MESSAGES):
            batch = as_messages([line[:-1] for line in islice(file, BATCH_MESSAGES)], first)
            job.archive.write(batch, (placed := job.decoder.place(batch)).days, placed.dated)


def delay() -> Iterator[str]:
    with rig() as bench:
        median, worst = np.percentile(latency.delays(bench), [50, 99])
    yield f"publish to visible at {latency.RATE:,} events/s: p99 {worst:.2f} windows of 1 s, median {median:.2f}"


def windows() -> Iterator[str]:
    with rig() as bench:
        (first, first_bytes), (last, last_bytes) = ageing.costs(bench)
    yield (
        f"after {ageing.WINDOWS:,} windows: {last / first:.2f} times the CPU time for each ({first * 1e3:.0f} ms, then "
        f"{last * 1e3:.0f}) and {last_bytes / first_bytes:.2f} times the memory ({megabytes(first_bytes)} at first)"
    )


def transforms() -> Iterator[str]:
    results = []
    for which, count in (("batched", 500_000), ("single", 20_000)):
        with rig() as bench:
            path, answer = sample(count)
            results.append(
                bench.measure(f"Dataflow transforms, {which}", count, which, path, count, module="transforms")
            )
            bench.verify("events", answer)
    yield f"Dataflow transforms beside one at a time: {results[0].work_rate / results[1].work_rate:.2f} times the rate"


def bundles() -> Iterator[str]:
    count, spent = 500_000, []
    for size in (1, 1_000):
        with rig() as bench:
            path, answer = sample(count)
            measured = bench.measure(f"bundles of {size:,}", count, str(size), path, count, module="transforms")
            spent.append(measured.report["own_cpu_seconds"])
            bench.verify("events", answer)
    yield f"Dataflow transforms with bundles of one: {spent[0] / spent[1]:.2f} times the CPU of bundles of 1,000"


def scale() -> Iterator[str]:
    results = []
    for count in (MILLION, 10 * MILLION):
        with rig() as bench:
            subscription = bench.subscribe("bare")
            found = {"publish": published(bench, count)}
            found["the broker"] = bench.measure("bare loop, first million", None, "bare_loop", subscription, MILLION)
            results.append(found | {"consume": consumed(bench, count), "replay": replayed(bench, count)})
    for name, large in results[1].items():
        yield f"{name} at ten million: {results[0][name].work_rate / large.work_rate:.2f} times the time for each event"
    state = 36 * sample(10 * MILLION)[1].rows
    consumer, rebuild = results[1]["consume"], results[1]["replay"]
    yield f"consume at ten million: {megabytes(consumer.peak_bytes - state)}, and {megabytes(state)} of dedupe state"
    yield f"replay at ten million: {megabytes(rebuild.peak_bytes)}, warehouse {megabytes(rebuild.services_peak_bytes)}"


def days() -> Iterator[str]:
    with rig() as bench:
        _archive(bench, MILLION)
        replayed(bench, MILLION, "replay, first time")
        alone = replayed(bench, MILLION, "replay, 1 day archived")
        job, batch = prepare(bench.spec, bench.target), as_messages([b"{}"] * 364)
        others = pa.array([date.fromisoformat(DAY) + timedelta(days=n) for n in range(1, 365)])
        for _ in range(20):
            job.archive.write(batch, others, np.ones(364, bool))
        among = replayed(bench, MILLION, "replay, 365 days archived")
    yield f"replay of one day among 365: {among.work_seconds / alone.work_seconds:.2f} times the time"


def bad() -> Iterator[str]:
    decoder = Decoder(parse_spec(events.SPEC))

    def seconds(batch: pa.Table, has_bad: bool) -> float:
        began = time.process_time()
        decoded = decoder.decode(batch)
        spent = time.process_time() - began
        verify("decode", bool(decoded.rejected.any()), has_bad)
        return spent

    good, mixed = (as_messages(next(events.chunks(BATCH_MESSAGES, Answer(), share))) for share in (0, 0.01))
    clean, dirty = np.median([(seconds(good, False), seconds(mixed, True)) for _ in range(30)], axis=0)
    yield (
        f"decode with 1% bad messages: {dirty / clean:.2f} times the time of a clean batch "
        f"({clean / BATCH_MESSAGES * 1e6:.1f} µs an event)"
    )


def shapes() -> Iterator[str]:
    """What it costs to consume ten events is taken off, so that start-up does not flatter the ratios.

    Each figure is the least of a few rounds, in which the shapes take turns, since the machine's other load only adds.
    """
    spent: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _, (name, shape), count in product(range(SHAPE_ROUNDS), SHAPES.items(), (10, SHAPED_EVENTS)):
        with rig(shape.spec, shape.files) as bench:
            answer = Answer()
            for lines in events.chunks(count, answer, bad_share=0):
                clients.pubsub(bench.target).publish(bench.target.topic, shape.messages(lines))
            measured = bench.measure(f"consume, {name}", count, "headrace", "consume", "--until-idle")
            spent[name, count].append(measured.cpu_seconds)
            bench.verify("events_live", answer)
    costs = {name: (min(spent[name, SHAPED_EVENTS]) - min(spent[name, 10])) / SHAPED_EVENTS for name in SHAPES}
    for name, cost in costs.items():
        yield f"consume, {name}: {cost / costs['plain JSON']:.2f} times plain JSON's CPU ({cost * 1e6:.1f} µs an event)"


BESIDE_PEERS = stream, load, replay, delay, transforms, start_up
BESIDE_ITSELF = (
    shapes,
    feeds,
    file_kinds,
    pulls,
    bad,
    bundles,
    small_days,
    commands,
    windows,
    days,
    history,
    nightly,
    studio,
    scale,
)
COMPARISONS = {run.__name__: run for run in (*BESIDE_PEERS, *BESIDE_ITSELF)}

if unknown := set(sys.argv[1:]) - COMPARISONS.keys():
    sys.exit(f"No such benchmark: {', '.join(unknown)}. Choose from {', '.join(COMPARISONS)}.")
for variable in ("HEADRACE_HOME", "PUBSUB_EMULATOR_HOST"):
    os.environ.pop(variable, None)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n{HEADINGS}", flush=True)
with _files:
    print("", *[line for name in sys.argv[1:] or COMPARISONS for line in COMPARISONS[name]()], sep="\n")
