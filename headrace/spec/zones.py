"""Time zones by name. Their rules come from the tzdata package, never from the host, so every machine agrees."""

from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo


@cache
def names() -> dict[str, str]:
    """Every IANA zone's name, under its lower-case spelling."""
    return {name.lower(): name for name in resources.files("tzdata").joinpath("zones").read_text("ascii").split()}


@cache
def zone(name: str) -> ZoneInfo:
    """The zone with this name, which must be one of the values of `names`."""
    with resources.files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
        return ZoneInfo.from_file(file, name)
