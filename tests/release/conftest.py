"""One story, told once for each release: the release makes data and stops, then the working tree carries on with it."""

import json
from functools import cache
from types import SimpleNamespace

import psutil
import pytest

from tests.release.versions import COMMITS, install_release, side_by_side

SPEC = """
name: sales
key: [id]
time: sold_at
timezone: {timezone}
keep: {{latest: revision}}
columns:
  id: {{type: STRING, required: true}}
  sold_at: TIMESTAMP
  revision: INT64
  shop: STRING
  amount: {{type: NUMERIC, from: {amount}}}
  tags: {{type: STRING, repeated: true}}
  card: {{type: RECORD, fields: {{kind: STRING}}}}
  extra: JSON
where: NOT STARTS_WITH(id, 'test-')
lookups:
  shops: {{file: shops.csv, match: {{shop: shop}}, take: {{town: town}}}}
rules:
  the amount is positive: amount > 0
checks:
  max_rejected: 0.4
  sql:
    no amount over 1000: SELECT id FROM sales_daily WHERE event_date = @run_date AND amount > 1000
reports:
  takings: SELECT town, SUM(amount) AS total FROM sales_daily WHERE event_date = @run_date GROUP BY town
"""
#: The days of the story, each named for the state in which the release leaves it.
STREAMED, LOADED, REPLACED, HELD, HELD_REPLACEMENT, UNPUBLISHED = (f"2024-03-0{day}" for day in range(1, 7))
TABLES = ("sales", "sales_daily", "sales_rejected", "takings", "sales__held_20240304", "sales__held_20240305")


def sale(id, day, amount="1.25", **fields):
    usual = {"revision": 1, "shop": "a", "tags": ["é", id], "card": {"kind": "debit"}, "extra": {"n": [1]}}
    return {"id": id, "sold_at": f"{day}T12:00:00Z", "amount": amount, **usual, **fields}


FILES = {
    "streamed": [
        *(sale(f"s{number}", STREAMED) for number in range(4)),
        sale("s0", STREAMED, "2.5", revision=2),
        sale("test-1", STREAMED),
        sale("renamed", STREAMED, None, price="7"),
        sale("negative", STREAMED, "-1"),
    ],
    "loaded": [
        sale("l1", LOADED),
        sale("l1", LOADED),
        sale("l2", LOADED, shop="b"),
        sale("l3", "no day"),
    ],
    "wrong": [sale("wrong", REPLACED), sale("r1", REPLACED)],
    "right": [sale("r1", REPLACED, "3"), sale("r2", REPLACED)],
    "too_large": [sale("h1", HELD, "5000"), sale("h2", HELD)],
    "good": [sale("p1", HELD_REPLACEMENT), sale("p2", HELD_REPLACEMENT)],
    "bad_replacement": [sale("p3", HELD_REPLACEMENT, "5000")],
    "unpublished": [sale("u1", UNPUBLISHED), sale("u2", UNPUBLISHED)],
    "waiting": [sale("w1", UNPUBLISHED), sale("u1", UNPUBLISHED, "9", revision=2)],
}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Gives the environment of a release, by its number."""
    return cache(lambda release: install_release(tmp_path_factory.mktemp("release"), release))


@pytest.fixture(scope="session", params=COMMITS)
def versions(request, installed, tmp_path_factory):
    with side_by_side(installed(request.param), tmp_path_factory.mktemp("sales")) as both:
        yield both


@pytest.fixture(scope="session")
def story(versions):
    """What each step gave, by name. The tests only read it, so they can run in any order."""
    seen = SimpleNamespace()
    _make_data(versions.old, seen)
    _carry_on(versions.new, seen)
    return seen


def _write_spec(folder, timezone="Europe/Paris", amount="amount"):
    (folder / "pipeline.yaml").write_text(SPEC.format(timezone=timezone, amount=amount))


def _look(version, tables=TABLES):
    rows = {table: sorted(version.json("query", f"SELECT * FROM {table}"), key=json.dumps) for table in tables}
    return SimpleNamespace(
        rows=rows, status=version.json("status", status=3), letters=version.json("dead-letters list")
    )


def _read_only_commands(version):
    version.json("check")
    version.json("check", "streamed.jsonl")
    return {day: version.json("audit", "--date", day) for day in (STREAMED, LOADED, REPLACED)}


def _later_commands(version):
    """The first release lacks these. They are run for the keys of their JSON."""
    version.json("trace", "--date", STREAMED, "--where", "id = 's0'")
    version.json("tables")
    version.json("dead-letters purge", "--reason", "one that no letter has")
    (version.folder / "people.yaml").write_text("{name: people, subject: id, columns: {id: STRING}}")
    version.run("up", "--spec", "people.yaml")
    version.json("erase", "someone", "--dry-run", "--spec", "people.yaml")


def _make_data(old, seen):
    (old.folder / "shops.csv").write_text("shop,town\na,Ayr\nb,Bath\n")
    for name, events in FILES.items():
        (old.folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    _write_spec(old.folder, timezone="UTC")
    old.run("up")
    seen.old_services = psutil.Process(int((old.folder / ".headrace/services.lock").read_text())).cmdline()
    old.json("publish", "streamed.jsonl")
    old.consume(len(FILES["streamed"]))
    old.json("load", "loaded.jsonl", "--date", LOADED)
    old.json("load", "wrong.jsonl")
    # A new time zone makes `replay --all` start a new epoch of the archive.
    _write_spec(old.folder)
    old.json("replay", "--all")
    catalogs = old.folder.glob(".headrace/archive/sales/catalog/*.json")
    seen.epochs = {json.loads(catalog.read_text())["epoch"] for catalog in catalogs}
    old.json("load", "right.jsonl", "--replace")
    old.json("load", "too_large.jsonl", "good.jsonl", status=3)
    old.json("load", "bad_replacement.jsonl", "--replace", status=3)
    old.json("tidy")
    old.json("publish", "unpublished.jsonl")
    old.json("consume", "--until-idle")
    old.json("dead-letters redrive", "--reason", "one that no letter has")
    old.json("publish", "waiting.jsonl")
    seen.old_plan = old.json("replay", "--date", UNPUBLISHED, "--dry-run")
    seen.old_audits = _read_only_commands(old)
    seen.released = _look(old)
    seen.old_exports = old.run("env")
    if "headrace trace" in old.ask("commands"):
        _later_commands(old)
    old.run("down")


def _carry_on(new, seen):
    new.run("up")
    seen.opened = _look(new)
    seen.new_exports = new.run("env")
    _later_commands(new)
    seen.new_audits = _read_only_commands(new)
    seen.new_plan = new.json("replay", "--date", UNPUBLISHED, "--dry-run")
    seen.pending_runs = new.json("replay", "--pending", status=3)
    new.json("tidy")
    seen.tidied = _look(new)

    seen.waiting_counts = new.consume(len(FILES["waiting"]))
    seen.arrived = _look(new, ["sales"])

    new.json("publish", "streamed.jsonl")
    new.json("consume", "--until-idle")
    new.json("load", "loaded.jsonl", "--date", LOADED)
    new.json("load", "right.jsonl", "too_large.jsonl", status=3)
    seen.resent_runs = new.json("replay", "--date", STREAMED, "--to", REPLACED)
    seen.resent = _look(new, ["sales"])

    _write_spec(new.folder, amount="[price, amount]")
    new.run("up")
    seen.redrive = new.json("dead-letters redrive")
    new.json("consume", "--until-idle")
    seen.redriven = _look(new, ["sales"])
    seen.redriven_runs = new.json("replay", "--date", STREAMED)
    new.json("replay", "--date", HELD_REPLACEMENT, "--force")
    seen.forced = _look(new, ["sales"])
    new.run("down")
