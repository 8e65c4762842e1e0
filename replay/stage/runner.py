"""Running the batch job, on this machine or on Dataflow."""

import pkgutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date

from headrace.archive import erasures
from headrace.archive.objects import Archived
from headrace.archive.scratch import Scratch, scratch_folder
from headrace.errors import Conflict, ServiceError
from headrace.plan.job import Job
from headrace.progress import unwatched
from headrace.replay.stage import steps
from headrace.replay.stage.ahead import Ahead
from headrace.replay.stage.workers import Workers
from headrace.timed_names import time_of

LOOK_EVERY_SECONDS = 1.0
#: However small a day is, it takes as long as this much of the archive does.
LEAST_DAY_BYTES = 60_000
STAGING = "headrace.replay.stage.steps:stage"


@dataclass(frozen=True)
class Runner:
    dataflow: bool = False
    beam_options: tuple[str, ...] = ()
    #: What the command has staged already.
    ahead: Ahead | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the steps run on this machine, without Beam."""
        return not (self.dataflow or self.beam_options)

    @property
    def group_bytes(self) -> int:
        """Days are staged together until they hold this much of the archive. Dataflow takes minutes to start a job."""
        return 20_000_000_000 if self.dataflow else 250_000_000

    @contextmanager
    def staged(
        self, job: Job, days: Mapping[date, Sequence[Archived]], on_share: Callable[[float], object] = unwatched
    ) -> Iterator[dict[date, steps.Staged]]:
        """Decode these days in one job. What it stages lasts as long as the block."""
        with scratch_folder(job.archive.store) as scratch:
            ready = self.ahead.usable() if self.ahead else {}
            bundles = steps.bundles({day: [item for item in items if item not in ready] for day, items in days.items()})
            self.run("replay", STAGING, job, bundles, scratch, lambda: on_share(steps.share_begun(scratch, bundles)))
            with _noticing_erasures(job, scratch):
                staged = steps.collect(scratch, bundles)
                if bundles and not _is_intact(scratch):
                    raise _discarded()
                for day, items in days.items():
                    for each in filter(None, map(ready.get, items)):
                        staged[day].include(each)
                yield staged

    def run(
        self, name: str, work: str, job: Job, bundles: list[steps.Bundle], scratch: Scratch, look: Callable[[], object]
    ) -> None:
        """`work` names the function that each bundle is given to, in whatever process that runs."""
        if not bundles:
            return
        steps.save_bundles(scratch, bundles)
        with _noticing_erasures(job, scratch), _repeating(look):
            if self.dataflow:
                _on_dataflow(name, work, job.shared_through(scratch), scratch.folder, self.beam_options)
            elif self.beam_options:
                from headrace.replay.stage.pipeline import run_on_beam  # Beam takes a second to import.

                run_on_beam(work, job.shared_through(scratch), scratch.folder, self.beam_options)
            else:
                _on_this_machine(pkgutil.resolve_name(work), job.shared_through(scratch), bundles, scratch.folder)


def _on_this_machine(
    work: Callable[[steps.Bundle, Job, str], None], job: Job, bundles: list[steps.Bundle], folder: str
) -> None:
    with Workers(job, folder) as workers:
        items = [item for bundle in bundles for item in bundle.objects]
        days = len({item.name.rpartition("/")[0] for item in items})
        workers.start_for(sum(item.size for item in items) + LEAST_DAY_BYTES * days, len(bundles))
        count = len(workers.others) + 1
        given = [
            other.submit(work, bundle)
            for place, other in enumerate(workers.others, 1)
            for bundle in bundles[place::count]
        ]
        for bundle in bundles[::count]:
            work(bundle, job, folder)
        for each in given:
            each.result()


@contextmanager
def _noticing_erasures(job: Job, scratch: Scratch) -> Iterator[None]:
    """An erasure deletes the files and tables of the work that began before it, which can then fail in any way."""
    try:
        yield
    except Conflict:
        raise
    except Exception as error:
        since = erasures.recorded(job.archive.store)
        if since and time_of(since[-1].rpartition("/")[2]) > time_of(scratch.folder.rpartition("/")[2]):
            raise _discarded() from error
        raise


def _is_intact(scratch: Scratch) -> bool:
    return scratch.store.exists(scratch.path("bundles.json"))


def _discarded() -> Conflict:
    return Conflict("An erasure has discarded this command's work in progress. Run it again.")


@contextmanager
def _repeating(look: Callable[[], object]) -> Iterator[None]:
    """Call `look` now and then during the block. It never takes more than a tenth of the time."""
    done = threading.Event()

    def repeat() -> None:
        seconds = 0.0
        while not done.wait(max(LOOK_EVERY_SECONDS, 10 * seconds)):
            began = time.monotonic()
            with suppress(ServiceError):  # The job itself meets the same outage, and reports it.
                look()
            seconds = time.monotonic() - began

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _on_dataflow(command: str, work: str, job: Job, folder: str, beam_options: Sequence[str]) -> None:
    # These import Beam, which a command that finds nothing to rebuild should not wait for.
    from headrace.replay.stage.pipeline import over_bundles
    from headrace.services.dataflow.jobs import Dataflow
    from headrace.services.dataflow.options import dataflow_options

    name = f"{job.spec.name}-{command}-{folder.rpartition('/')[2]}".lower().replace("_", "-")
    options = dataflow_options(job.spec, job.target, name, streaming=False, extra=beam_options)
    Dataflow(options, job.target.patience_seconds).run_batch(lambda pipeline: over_bundles(pipeline, work, job, folder))
