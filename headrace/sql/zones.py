"""Time zones as GoogleSQL reads them, with the rules of the tzdata package and not the machine's."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from importlib import resources
from zoneinfo import ZoneInfo

_OFFSET = re.compile(r"(?:UTC)?([-+])(\d\d?)(?::(\d\d?)|(\d\d))?", re.ASCII)


@cache
def _names() -> frozenset[str]:
    return frozenset(resources.files("tzdata").joinpath("zones").read_text().split())


@lru_cache(maxsize=1024)
def zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        hours, minutes = int(found[2]), int(found[3] or found[4] or 0)
        if minutes < 60 and hours * 60 + minutes <= 14 * 60:
            return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if found[1] == "-" else 1))
    if name not in _names():
        raise ValueError(
            f"{name[:60]!r} is not a time zone. Give a name such as Europe/Paris, or an offset such as +02."
        )
    with resources.files("tzdata").joinpath("zoneinfo", name).open("rb") as file:
        return ZoneInfo.from_file(file, name)


def local(moment: datetime, name: str) -> datetime:
    """What the zone's clocks show at a moment, which is given as a naive time in UTC."""
    return moment.replace(tzinfo=UTC).astimezone(zone(name))


def instant(wall: datetime, where: tzinfo) -> datetime:
    """When the zone's clocks show this time, in UTC. Where they change, the offset before the change counts."""
    return wall - (where.utcoffset(wall) or timedelta())
