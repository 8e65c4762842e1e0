"""Unique names that say when they were made, so that `tidy` can tell what a killed run left behind."""

import uuid
from datetime import UTC, datetime, timedelta

#: A regular expression for one such name.
PATTERN = r"\d{8}T\d{12}_[0-9a-f]{8}"
#: No run takes this long, so whatever it made is no longer in use.
ABANDONED_AFTER = timedelta(days=2)


def timed_name() -> str:
    """A unique name that sorts by the moment it was made, and is valid in a table's name."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}_{uuid.uuid4().hex[:8]}"


def abandoned(name: str) -> bool:
    """Whether a text that starts with a timed name is too old to belong to a run that is still going."""
    return name < f"{datetime.now(UTC) - ABANDONED_AFTER:%Y%m%dT%H%M%S}"
