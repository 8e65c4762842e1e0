"""Unique names that say when they were made, so that `tidy` can tell what a killed run left behind."""

import uuid
from datetime import UTC, datetime, timedelta

#: A regular expression for one such name.
PATTERN = r"\d{8}T\d{12}_[0-9a-f]{8}"
#: No run takes this long, so whatever it made is no longer in use.
ABANDONED_AFTER = timedelta(days=2)


def time_of(name: str) -> datetime:
    """The moment in a text that starts with a timed name."""
    return datetime.strptime(name[:21], "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)


def timed_name(moment: datetime | None = None) -> str:
    """A unique name that sorts by this moment in UTC, or else by the present one, and is valid in a table's name."""
    return f"{moment or datetime.now(UTC):%Y%m%dT%H%M%S%f}_{uuid.uuid4().hex[:8]}"


def made_before(name: str, moment: datetime) -> bool:
    """For a text that starts with a timed name."""
    return name < f"{moment:%Y%m%dT%H%M%S%f}"
