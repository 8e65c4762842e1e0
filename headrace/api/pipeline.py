"""`Pipeline`: every command as a method.

Each method imports what it needs when it is called. Beam and Google's clients take seconds to import, and most
commands need few of them.
"""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from headrace import limits
from headrace.api import arguments
from headrace.api.arguments import Data, Day, PathLike
from headrace.api.results import (
    Consumed,
    DayResult,
    DeadLetter,
    Deployed,
    Described,
    Initialized,
    LoadError,
    Published,
)
from headrace.errors import ServiceError, UsageError
from headrace.progress import OnProgress, unwatched
from headrace.spec import Spec, load_spec
from headrace.target import Target, local_home

if TYPE_CHECKING:
    import pyarrow as pa

    from headrace.api.results import Audit, Checked, Erased, Exported, Purged, Redriven, Status, Tidied, Traced
    from headrace.producer.sending import Progress
    from headrace.replay.status.health import Health
    from headrace.services.warehouse import Parameters

RunnerName = Literal["local", "dataflow"]
OnDay = Callable[[DayResult], object]


@contextmanager
def _quiet() -> Iterator[None]:
    """With no handler on the root logger, Python prints warnings, and Beam adds a handler that goes on printing."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


class Pipeline:
    """One pipeline, on the local services or on Google Cloud.

    The spec is read again for each call, as it is for each command. No method prints or handles a signal; progress
    and warnings go to the logger `headrace`. Failures are subclasses of `headrace.errors.HeadraceError`.
    """

    def __init__(
        self, spec_path: PathLike = "pipeline.yaml", target: Literal["local", "gcp"] = "local", env: str | None = None
    ) -> None:
        if target not in ("local", "gcp"):
            raise UsageError(f"The target is local or gcp; got {target!r}.")
        self._named, self._absolute, self._kind = Path(spec_path), Path(spec_path).absolute(), target
        self._environment = env

    @property
    def spec_path(self) -> Path:
        """The path as it was given, unless the program has changed its working folder since."""
        return self._named if self._named.absolute() == self._absolute else self._absolute

    @property
    def spec(self) -> Spec:
        return load_spec(self.spec_path, self._environment)

    @property
    def target(self) -> Target:
        """The names of the pipeline's topic, subscriptions, dataset and archive."""
        return self._open()[1]

    def _open(self) -> tuple[Spec, Target]:
        spec = self.spec
        return spec, Target.of(spec, self._kind)

    def _open_whole(self) -> tuple[Spec, Target]:
        """For a command that must see every row of the pipeline's tables."""
        from headrace.tables.row_access import require_every_row

        spec, target = self._open()
        require_every_row(target)
        return spec, target

    @_quiet()
    def init(
        self,
        file: Data | None = None,
        *,
        schema: PathLike | None = None,
        type: str | None = None,
        records: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        format: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
    ) -> Initialized:
        """Write the spec from a sample, a schema or both. A spec that exists is never overwritten."""
        from headrace.files import ReadOptions
        from headrace.producer.infer.writing import write_spec

        options = ReadOptions(records, delimiter, encoding, format, header_row, sheet)
        sample_path, schema_path = arguments.one_path(file), None if schema is None else os.fspath(schema)
        draft = write_spec(self.spec_path, sample_path, options, schema_path, type)
        return Initialized(self.spec_path, draft.summary, draft.notes)

    @_quiet()
    def check(
        self,
        file: Data | None = None,
        *,
        rows: int = 1_000,
        attributes: Mapping[str, str] | None = None,
        records: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        format: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        messages: bool = False,
    ) -> Checked:
        """Validate the spec and its SQL, and run them on a file. This needs no services."""
        from headrace.api.checking import check
        from headrace.files import ReadOptions

        arguments.within("--rows", rows, 0)
        path = arguments.one_path(file)
        return check(
            self._open()[0],
            path,
            ReadOptions(records, delimiter, encoding, format, header_row, sheet, messages),
            rows,
            attributes or {},
        )

    @staticmethod
    def schema() -> dict[str, Any]:
        """The JSON Schema of a spec, with a description of each key. It is the same for every pipeline."""
        from headrace.spec.json_schema import json_schema

        return json_schema()

    @_quiet()
    def up(self) -> None:
        """Start the local services in the background, and create or update the topics and tables."""
        from headrace.api import provisioning

        provisioning.up(*self._open())

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Like `up`, but the local services run in this process, for as long as the block lasts."""
        from headrace.infra.local import process, server

        with ExitStack() as stack:
            if (target := self.target).is_local:
                with _quiet():
                    process.make_folders(target)
                    stack.enter_context(server.serving(target.site))
            self.up()
            yield

    @_quiet()
    def down(self) -> bool:
        """Stop the local services, and delete nothing. Returns whether they were running."""
        from headrace.infra.local import process

        # The spec is not read, since a mistake in it must not keep the services running.
        home = local_home(self._absolute.parent, self._environment or os.environ.get("HEADRACE_ENV"))
        return self._kind == "local" and process.stop(home)

    @_quiet()
    def env(self) -> dict[str, str]:
        """The environment variables that point other Pub/Sub clients at the pipeline's topic."""
        from headrace.infra.local import process

        target = self.target
        if target.is_local and not process.running(target.site):
            up = target.command("up")
            raise ServiceError(f"The local services are not running in {target.site}. Start them: {up}")
        settings = {
            "PUBSUB_EMULATOR_HOST": target.broker_address() if target.is_local else None,
            "PUBSUB_PROJECT_ID": target.project,
            "GOOGLE_CLOUD_PROJECT": target.project,
            "HEADRACE_TOPIC": target.topic,
        }
        return {name: value for name, value in settings.items() if value}

    @_quiet()
    def publish(
        self,
        files: Data | Iterable[PathLike],
        *,
        attributes: Mapping[str, str] | None = None,
        records: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        format: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Published:
        """Send each row of the files to the topic. For events that a program makes, use `Publisher`."""
        from headrace.files import ReadOptions
        from headrace.producer.sending import send_files

        options = ReadOptions(records, delimiter, encoding, format, header_row, sheet)
        return Published(send_files(*self._open(), arguments.paths(files), options, on_progress, attributes))

    @_quiet()
    def consume(
        self,
        *,
        until_idle: bool = False,
        idle_seconds: float | None = None,
        stop: threading.Event | None = None,
        metrics_port: int | None = None,
        metrics_address: str = "127.0.0.1",
    ) -> Consumed:
        """Stream in this process until the subscription is idle or `stop` is set, and then drain."""
        arguments.within("--idle-seconds", idle_seconds, 0)
        arguments.within("--metrics-port", metrics_port, 0, 65_535)
        spec, target = self._open()

        from headrace.consumer.local_runner.counts import Counts
        from headrace.consumer.local_runner.idle import Idleness
        from headrace.consumer.local_runner.run import run

        counts = Counts(spec.name, spec.subject is not None)
        idleness = Idleness(idle_seconds) if until_idle or idle_seconds is not None else None
        with ExitStack() as stack:
            if metrics_port is not None:
                from headrace.api.gauges import of_consumer

                stack.enter_context(counts.serving(metrics_address, metrics_port, of_consumer(spec, target)))
            run(spec, target, counts, stop or threading.Event(), idleness)
        return Consumed(**counts.now())

    @_quiet()
    def replay(
        self,
        date: Day | None = None,
        to: Day | None = None,
        *,
        pending: bool = False,
        all: bool = False,
        dry_run: bool = False,
        force: bool = False,
        withdraw_replacement: bool = False,
        max_days: int | None = None,
        runner: RunnerName = "local",
        beam_options: Sequence[str] = (),
        on_day: OnDay | None = None,
        on_progress: OnProgress = unwatched,
    ) -> list[DayResult]:
        """Rebuild days from the archive. A day whose checks fail is returned as held, and raises nothing."""
        which = arguments.days(date, to, pending, all)
        if withdraw_replacement and dry_run:
            raise UsageError("--withdraw-replacement changes the archive, so it cannot go with --dry-run.")
        arguments.within("--max-days", max_days, 1)
        if max_days and not pending:
            raise UsageError("--max-days goes with --pending.")

        from headrace.api import batch
        from headrace.replay import command as choosing
        from headrace.replay.holds.rows_lost import Consent
        from headrace.replay.rebuild.days import Rebuild
        from headrace.tables import startup

        spec, target = self._open_whole()
        chosen_runner = batch.runner(runner, target, beam_options)
        job, catalog = startup.inspect(spec, target)
        if withdraw_replacement:
            choosing.withdraw_replacements(job, catalog, which)
        work = choosing.dry_run if dry_run else choosing.replay
        consent = Consent(force, may_be_empty=which if force and isinstance(which, list) else ())
        rebuild = Rebuild(job, chosen_runner, consent, on_progress=on_progress)
        return batch.latest(batch.results(work(rebuild, catalog, which, max_days), on_day))

    @_quiet()
    def load(
        self,
        files: Data | Iterable[PathLike],
        *,
        date: Day | None = None,
        replace: bool = False,
        force: bool = False,
        run_id: str | None = None,
        watch: bool = False,
        settle_seconds: float = 3,
        stop: threading.Event | None = None,
        records: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        format: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        messages: bool = False,
        runner: RunnerName = "local",
        beam_options: Sequence[str] = (),
        on_day: OnDay | None = None,
        on_progress: OnProgress = unwatched,
    ) -> list[DayResult]:
        """Put files into the archive, and rebuild the days that they touch.

        One bad file does not stop the others: LoadError is raised at the end. With `watch`, each new file in one folder
        is loaded until `stop` is set.
        """
        paths, day, run_id = arguments.paths(files), arguments.day(date) if date else None, arguments.run_id(run_id)
        arguments.within("--settle-seconds", settle_seconds, 0)
        if watch and len(paths) != 1:
            raise UsageError("--watch takes one folder.")
        if messages and (day or replace or watch):
            raise UsageError("--messages adds to the stream's messages. Leave out --date, --replace and --watch.")

        from headrace.api import batch, provisioning
        from headrace.files import ReadOptions, find
        from headrace.replay.load.loader import Loader
        from headrace.replay.load.watch import watch as watch_folder
        from headrace.tables.row_access import require_every_row

        spec, target = self._open()
        chosen_runner = batch.runner(runner, target, beam_options)
        options = ReadOptions(records, delimiter, encoding, format, header_row, sheet, messages)

        def start(spec: Spec, target: Target) -> Loader:
            require_every_row(target)
            return batch.loader(
                spec,
                target,
                chosen_runner,
                options,
                day,
                replace=replace,
                force=force,
                run_id=run_id,
                on_progress=on_progress,
            )

        found = [] if watch else find(paths, options)
        provisioning.up_if_needed(spec, target)
        loader = start(spec, target)
        if watch:
            stop = stop or threading.Event()
            runs = watch_folder(paths[0], options, settle_seconds, lambda: start(*self._open()), stop)
            return batch.results(runs, on_day)
        days = batch.latest(batch.results(loader.load(found), on_day))
        if loader.problems:
            raise LoadError("\n".join(loader.problems), days)
        return days

    @overload
    def query(self, sql: str, parameters: Parameters | None = None) -> pa.Table: ...

    @overload
    def query(self, sql: str, parameters: Parameters | None = None, *, output: PathLike) -> Exported: ...

    @_quiet()
    def query(
        self, sql: str, parameters: Parameters | None = None, *, output: PathLike | None = None
    ) -> pa.Table | Exported:
        """Run one GoogleSQL statement. `@name` in it stands for the parameter of that name.

        With `output`, the rows are written to that file as they come, and are never all in memory.
        """
        from headrace.api import querying

        return querying.query(*self._open(), sql, parameters, None if output is None else Path(output))

    @_quiet()
    def tables(self, name: str | None = None) -> list[Described]:
        """The tables and views of the pipeline's dataset with their columns, or only the one that is named."""
        from headrace.api import querying

        return querying.describe(self.target, name)

    @_quiet()
    def trace(self, date: Day, where: str) -> list[Traced]:
        """Each archived copy of the day's events that meet the condition, in order of arrival, with its outcome."""
        from headrace.replay.audit.trace import trace
        from headrace.tables import migration, startup

        day = arguments.day(date)
        job, catalog = startup.inspect(*self._open())
        migration.refuse_changed_identity(job.tables, catalog)
        return trace(job, day, where)

    @_quiet()
    def dead_letters(
        self, reason: str | None = None, *, limit: int = 100_000, max_bytes: int | None = None
    ) -> list[DeadLetter]:
        """The waiting dead letters, oldest first, without consuming them. `max_bytes` keeps only the start of each."""
        from headrace.services.dead_letters import listing

        arguments.within("--limit", limit, 1)
        letters, complete = listing.collect(self.target, reason, limit, max_bytes)
        if not complete:
            remedy = "Raise --limit" if len(letters) == limit else "They are large: leave out --json"
            logging.getLogger(__name__).warning(
                "Stopped after %s messages; there are more. %s, or choose some with --reason.",
                *(f"{len(letters):,}", remedy),
            )
        return [
            DeadLetter(
                each.identity[0],
                each.reason,
                None if each.archived_under else each.data,
                each.attributes,
                each.identity[1],
            )
            for each in letters
        ]

    @_quiet()
    def redrive(self, reason: str | None = None) -> Redriven:
        """Send the dead letters to the topic again. It is safe to interrupt and repeat."""
        from headrace.archive.catalog import Catalog
        from headrace.consumer.redrive import redrive
        from headrace.replay.holds import moves
        from headrace.services import clients
        from headrace.tables import startup

        spec, target = self._open()
        if Catalog.read(clients.store(target)).number:
            # Otherwise the consumer would file a record under its new day, while its old day still has it.
            moves.refuse_any(startup.inspect(spec, target)[0])
        return redrive(target, reason)

    @_quiet()
    def purge(self, reason: str | None = None) -> Purged:
        """Drop the waiting dead letters. Their messages stay in the archive."""
        from headrace.services.dead_letters.purging import purge

        return purge(self.target, reason)

    @_quiet()
    def erase(
        self,
        values: str | int | Iterable[str | int] = (),
        *,
        from_file: PathLike | None = None,
        dry_run: bool = False,
        confirm: Callable[[int], object] = unwatched,
        runner: RunnerName = "local",
        beam_options: Sequence[str] = (),
        on_progress: OnProgress = unwatched,
    ) -> Erased:
        """Remove these subjects from the archive, the tables and the dead letters, and keep them out from now on.

        `confirm` gets the number of subjects before anything changes, and can stop the erasure by raising.
        """
        from headrace.api import batch
        from headrace.replay.erase import erasure
        from headrace.replay.erase import values as subjects
        from headrace.tables import migration, startup

        spec, target = self._open_whole()
        chosen_runner = batch.runner(runner, target, beam_options)
        given = [values] if isinstance(values, str | int) else values
        texts = subjects.read(spec, given, None if from_file is None else os.fspath(from_file))
        job, catalog = startup.inspect(spec, target)
        migration.refuse_changed_identity(job.tables, catalog)
        if dry_run:
            migration.add_bookkeeping(job.tables, catalog)
        else:
            confirm(len(texts))
            job = startup.apply(job.plan, target)
        return erasure.erase(job, texts, dry_run, on_progress, chosen_runner)

    @_quiet()
    def audit(self, date: Day, *, runner: RunnerName = "local", beam_options: Sequence[str] = ()) -> Audit:
        """Compare a day's archive with what readers see. The result's `adds_up` says whether all is well."""
        from headrace.api import batch
        from headrace.replay.audit.rows import audit
        from headrace.tables import migration, startup

        day = arguments.day(date)
        job, catalog = startup.inspect(*self._open_whole())
        migration.require_applied(job.tables, catalog)
        return audit(job, day, batch.runner(runner, job.target, beam_options))

    @_quiet()
    def status(self, *, days: int = 60) -> Status:
        """How the latest days stand, with the backlog, dead letters and what producers have changed."""
        from headrace.replay.status.facts import gather
        from headrace.tables import startup

        arguments.within("--days", days, 1, limits.DAYS_PER_REPLAY)
        return gather(*startup.inspect(*self._open()), days)

    @_quiet()
    def health(self, *, max_delay: timedelta | str = "15m") -> Health:
        """Whether a message has waited too long, or a day is held or long pending. The result's `healthy` says."""
        from headrace.replay.status.health import gather

        return gather(*self._open(), arguments.duration("--max-delay", max_delay))

    @_quiet()
    def tidy(self) -> Tidied:
        """Apply the spec's retention, merge small archive objects, and drop old live rows and finished candidates."""
        from headrace.replay.tidy.tidying import tidy
        from headrace.tables import startup

        return tidy(startup.prepare(*self._open_whole()))

    @_quiet()
    def deploy(self, *, dry_run: bool = False, wait_minutes: float = 60, beam_options: Sequence[str] = ()) -> Deployed:
        """Start the streaming job on Dataflow, or update it in place. A job that cannot be updated is drained first."""
        if self._kind != "gcp":
            raise UsageError("deploy runs the job on Dataflow, with --target gcp. To run it here: headrace consume")
        arguments.within("--wait", wait_minutes, 0)

        from headrace.consumer.dataflow.deploying import deploy
        from headrace.services.dataflow.jobs import state_name

        dataflow, outcome = deploy(*self._open(), beam_options, dry_run, wait_minutes * 60)
        return Deployed(
            name=dataflow.name,
            action=outcome.action,
            dry_run=dry_run,
            job_id=outcome.job.id if outcome.job else None,
            previous_job_id=outcome.previous.id if outcome.previous else None,
            url=dataflow.page(outcome.job) if outcome.job else None,
            previous_state=state_name(outcome.previous) if outcome.previous else None,
            seek_time=outcome.seek.time if outcome.seek else None,
            seeks_everything=bool(outcome.seek and outcome.seek.everything),
        )
