"""Noticing that a person has been erased, by any process, since the studio took its copies of their events."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from headrace.api import previewing
from headrace.api.pipeline import Pipeline
from headrace.errors import HeadraceError
from headrace.target import Target

LOOK_EVERY_SECONDS = 2


async def watch(pipeline: Pipeline, may_look: Callable[[], bool], on_erasure: Callable[[], object]) -> None:
    """`on_erasure` is called when one begins, and again when it ends, since a sample may be taken in between."""
    known: dict[Target, set[str]] = {}
    target, saved_at = None, None
    while True:
        with suppress(HeadraceError, OSError):  # The screens report a spec or an archive that cannot be read.
            # A large spec is slow to read, so it is read only when it has been saved.
            if (now := pipeline.spec_path.stat().st_mtime_ns) != saved_at:
                saved_at, target = now, await asyncio.to_thread(lambda: pipeline.target)
            if target and may_look():
                found = await asyncio.to_thread(previewing.erasures, target)
                if found - known.get(target, found):
                    on_erasure()
                known[target] = found
        await asyncio.sleep(LOOK_EVERY_SECONDS)
