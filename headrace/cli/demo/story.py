"""What the demo does, in order."""

import os
import shlex
import shutil
import sys
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path

from headrace.cli.demo import trips
from headrace.cli.demo.shell import Shell, temporary_shell
from headrace.cli.demo.trips import Traffic, Trip
from headrace.cli.output import print_table, say
from headrace.errors import HeadraceError

STREAMED, LOADED, CUT_SHORT = date(2024, 3, 4), date(2024, 3, 5), date(2024, 3, 6)


def run(keep: bool) -> None:
    traffic = Traffic.of(STREAMED)
    with temporary_shell(keep) as shell:
        say("1. Start a local broker and warehouse.")
        shell.show("up")
        _stream(shell, traffic)
        _account(shell, traffic)
        _load(shell)
    stopped = "The services are stopped" if keep else "The services are stopped and the demo's folder is gone"
    say(f"\n{stopped}. For a file of your own: headrace init FILE")
    if keep:
        # Under `make demo`, the command is not on the PATH.
        program = (
            "headrace" if shutil.which("headrace") else os.path.relpath(Path(sys.executable).with_name("headrace"))
        )
        words = [program, "studio", "--spec", str(shell.folder / "pipeline.yaml")]
        say(f"To open the demo's data in the studio: {shlex.join(words)}")


def _stream(shell: Shell, traffic: Traffic) -> None:
    say("\n2. Stream a day of trips, with resends and broken messages, then rebuild it from the archive.")
    _send(shell, "trips.jsonl", traffic.first_wave())
    shell.show("replay", "--date", str(STREAMED))

    say("\n3. Late trips and more resends arrive. The view has them at once; a replay brings the report along.")
    _send(shell, "late.jsonl", traffic.second_wave())
    say("  This consumer is new and has not seen the first copies, so it writes the resends. The view hides them.")
    _expect_rows(shell, "trips", STREAMED, traffic.on_time + traffic.late)
    for _ in range(2):
        shell.show("replay", "--date", str(STREAMED))
        _expect_rows(shell, "trips_daily", STREAMED, traffic.on_time + traffic.late)
    say("  The second replay changed no row.")


def _send(shell: Shell, name: str, lines: list[str]) -> None:
    (shell.folder / name).write_text("\n".join(lines), encoding="utf-8")
    shell.show("publish", name)
    shell.show("consume", "--until-idle")


def _account(shell: Shell, traffic: Traffic) -> None:
    say("\n4. Every message is accounted for.")
    found: Counter[str] = Counter()
    status = shell.json("status")
    for day in status["days"]:
        # Messages too broken to have a time are filed under the day they arrived, which has had no replay.
        counts = day if day["status"] == "published" else shell.json("audit", "--date", day["date"])
        found.update({name: counts[name] for name in ("raw", "kept", "duplicates", "rejected")})
    rows = [
        ("trips, on time or late", len(traffic.on_time + traffic.late), "kept", found["kept"]),
        ("resends", len(traffic.resent), "duplicates", found["duplicates"]),
        ("broken messages", len(traffic.broken), "rejected", found["rejected"]),
        ("all messages", len(traffic.first_wave() + traffic.second_wave()), "raw, in the archive", found["raw"]),
    ]
    print_table(["  sent as", "sent", "counted as", "counted"], [(f"  {label}", *rest) for label, *rest in rows])
    _expect(all(sent == counted for _, sent, _, counted in rows), "the counts differ from what was sent")
    _expect(status["dead_letters"]["count"] == len(traffic.broken), "a broken message has no dead letter")
    shell.show("dead-letters", "list")


def _load(shell: Shell) -> None:
    first, second = trips.trips(LOADED, 4_600), trips.trips(CUT_SHORT, 5_200)
    say("\n5. The next day comes as a file. It publishes, and loading it again changes nothing.")
    trips.write_csv(shell.folder / f"{LOADED}.csv", first)
    for _ in range(2):
        shell.show("load", f"{LOADED}.csv")
        _expect_rows(shell, "trips_daily", LOADED, first)

    say("\n6. The day after, only 40% of the file arrives. The day is held, and its report stays empty.")
    report = f"SELECT borough, trips, fares FROM fares_by_borough WHERE event_date = '{CUT_SHORT}' ORDER BY trips DESC"
    trips.write_csv(shell.folder / f"{CUT_SHORT}.csv", second[: len(second) * 2 // 5])
    shell.show("load", f"{CUT_SHORT}.csv", status=3)
    _expect(not shell.query(report), "a held day has a report")

    say("\n7. The whole file arrives. It publishes, with no clean-up between.")
    trips.write_csv(shell.folder / f"{CUT_SHORT}.csv", second)
    shell.show("load", f"{CUT_SHORT}.csv")
    _expect_rows(shell, "trips_daily", CUT_SHORT, second)
    shell.show("query", report)


def _expect_rows(shell: Shell, table: str, day: date, sent: list[Trip]) -> None:
    def contents(rows: list[Trip]) -> list[tuple[str, str, Decimal]]:
        return sorted((row["trip_id"], row["borough"], Decimal(row["fare"])) for row in rows)

    stored = shell.query(f"SELECT trip_id, borough, fare FROM {table} WHERE event_date = '{day}'")
    _expect(contents(stored) == contents(sent), f"{table} does not hold the trips that were sent for {day}")


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise HeadraceError(f"The demo failed: {otherwise}. This is a bug in Headrace; please report it.")
