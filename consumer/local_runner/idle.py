"""Deciding when a subscription counts as empty, for `consume --until-idle`."""

import time

from headrace.services.pubsub import IDLE_SECONDS, Pulled

#: Pulls further apart than this had an outage between them, which says nothing about the backlog.
LONGEST_GAP_SECONDS = 3.0


class Idleness:
    """The local broker says how many messages are left, leased ones included. Any other must stay empty for a while."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._empty_since: float | None = None
        self._last_pull = time.monotonic()

    def reached(self, pulled: Pulled) -> bool:
        """Call with the result of each pull."""
        now = time.monotonic()
        gap, self._last_pull = now - pulled.waited_seconds - self._last_pull, now
        if pulled.ack_ids or pulled.unacknowledged:
            self._empty_since = None
            return False
        if self._empty_since is None or gap > LONGEST_GAP_SECONDS:
            self._empty_since = now
        usual = IDLE_SECONDS if pulled.unacknowledged is None else 0
        return now - self._empty_since >= (usual if self._seconds is None else self._seconds)
