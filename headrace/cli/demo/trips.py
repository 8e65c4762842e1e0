"""Generated taxi trips, the same on every run."""

import csv
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path

BOROUGHS = {"Manhattan": 70, "Queens": 14, "Brooklyn": 12, "Bronx": 4}

Trip = dict[str, str]


def trips(day: date, count: int) -> list[Trip]:
    """In order of time."""
    chance = random.Random(day.toordinal())
    return [
        {
            "trip_id": f"{day:%m%d}-{number:05}",
            "started_at": str(datetime.combine(day, time()) + timedelta(seconds=second)),
            "borough": chance.choices(list(BOROUGHS), list(BOROUGHS.values()))[0],
            "fare": f"{chance.uniform(4, 60):.2f}",
        }
        for number, second in enumerate(sorted(chance.sample(range(86_400), count)))
    ]


@dataclass(frozen=True)
class Traffic:
    """One day's messages. The late ones come after the day has been published."""

    on_time: list[Trip]
    late: list[Trip]
    resent: list[Trip]
    broken: list[str]

    @classmethod
    def of(cls, day: date) -> "Traffic":
        chance, made = random.Random(0), trips(day, 5_000)
        chance.shuffle(made)
        spoiled, late, on_time = made[:30], made[30:200], made[200:]
        broken = [
            *(json.dumps(trip)[:40] for trip in spoiled[:10]),
            *(json.dumps(trip | {"fare": "free"}) for trip in spoiled[10:20]),
            *(json.dumps(trip | {"fare": "-2.50"}) for trip in spoiled[20:]),
        ]
        return cls(on_time, late, chance.sample(on_time, 500), broken)

    def first_wave(self) -> list[str]:
        lines = [*map(json.dumps, self.on_time + self.resent[100:]), *self.broken]
        return random.Random(0).sample(lines, len(lines))

    def second_wave(self) -> list[str]:
        return list(map(json.dumps, self.late + self.resent[:100]))


def write_csv(path: Path, rows: Sequence[Trip]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
