"""One pipeline and its model. Each method gives both the same command, and compares their answers."""

import copy
import inspect
import json
import logging
import re
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import pyarrow as pa

from headrace import Pipeline, clients, startup
from headrace.errors import UsageError
from headrace.replay import changed_days, refiling, tidy
from headrace.replay.retention import expiry
from headrace.replay.runs import Standing
from tests.stateful import comparing, shapes, transforms
from tests.stateful.comparing import between, same
from tests.stateful.events import Events, parsed, serials_in
from tests.stateful.model import Model, Refused, Run
from tests.stateful.spec import CHOICES, RULE, SHAPES, Spec

MIDNIGHT_SECONDS = 10
RETAINED_DAYS = 30
#: The objects that a command may leave although it is refused.
ATTEMPT = re.compile(r"(loads|catalog|plans)/.*json|.*/changed/.*")


def now():
    """Waits for a midnight that is near to pass, so that the model and the pipeline agree on the day of arrival."""
    while any(_is_late(Spec(zone=zone)) for zone in CHOICES["zone"]):
        time.sleep(1)
    return datetime.now(UTC)


def _is_late(spec):
    present, soon = (datetime.fromtimestamp(time.time() + ahead, UTC) for ahead in (0, MIDNIGHT_SECONDS))
    return spec.day_of(present) != spec.day_of(soon)


class Driver:
    def __init__(self, folder, name, spec, note):
        """`note` is given each outcome that is reached, and optionally its details for the log."""
        self.folder, self.name, self.note = folder, name, note
        self.pipeline, self.model = Pipeline(folder / f"{name}.yaml"), Model(spec)
        self.events = Events(batched=spec.shape == "batches")
        #: The files that have been loaded, and the tables that someone else has made beside the pipeline's.
        self.files, self.foreign = [], set()
        self.edit(spec)
        self.up()
        self.archive = Path(self.pipeline.target.archive_root)

    def compare_tables(self):
        self._forget_emptied_days()
        self.shown = comparing.view(self.pipeline, self.name, self.model)
        comparing.published_days(self.pipeline, self.name, self.model)
        if self.foreign:
            same("the foreign tables that are gone", set(), self.foreign - set(tables(self.pipeline)))
        if self.model.spec == self.model.applied and any(self.archive.glob("*/changed/complete")):
            job = self.job()
            if (marked := job.archive.marks.days()) is not None:
                same("the changed days that have no mark", set(), Standing.read(job).changed - marked)

    def _forget_emptied_days(self):
        """The manual does not say whether a day that never published outlasts its last record."""
        for date, day in self.model.days.items():
            if day.left and not (day.messages or day.published or any(self.archive.glob(f"**/dt={date}/*.parquet"))):
                day.left = set()

    def job(self):
        return startup.inspect(self.pipeline.spec, self.pipeline.target)[0]

    def edit(self, spec, **other_keys):
        self.pipeline.spec_path.write_text(json.dumps(spec.document(self.name) | other_keys))
        if spec.transform:
            source = inspect.getsource(getattr(transforms, spec.transform))
            (self.folder / f"{self.name}.py").write_text(f"{source}\ntransform = {spec.transform}\n")
        self.model.spec = spec

    def up(self):
        self.pipeline.up()
        self.model.apply()

    def refused(self, command, naming, attempted=False):
        before = self.everything(attempted)
        try:
            command()
        except UsageError as error:
            assert naming in str(error), f"the refusal does not name {naming!r}: {error}"
        else:
            raise AssertionError("the command was not refused")
        same("what a refused command changed", set(), before ^ self.everything(attempted))

    def everything(self, attempted=False):
        """The archive's objects, the site's tables and the pipeline's runs, less any record of what was `attempted`."""
        names = (str(path.relative_to(self.archive)) for path in self.archive.rglob("*") if path.is_file())
        objects = {name for name in names if not (attempted and ATTEMPT.fullmatch(name))}
        runs = self.pipeline.query(f"SELECT run_id FROM {self.name}_runs")["run_id"].to_pylist()
        return {*objects, *tables(self.pipeline), *runs}

    def publish(self, lines):
        shape, target, present = self.model.spec.shape, self.pipeline.target, now()
        till = [None, "front", "back"][len(lines) % 3] if shape == "attributes" else None
        self.note("messages published", lines, f"{till=}")
        self.model.mark(present)
        messages = shapes.packed(shape, lines)
        for body, records in messages:
            self.model.publish(body, map(parsed, records), till, present)
        if SHAPES[shape]:
            batch = pa.table({"data": [body for body, _ in messages], "attributes": pa.nulls(len(messages), "string")})
            clients.pubsub(target).publish(target.topic, batch)
            return
        path = self.folder / "events.jsonl"
        path.write_bytes(b"\n".join(lines) + b"\n")
        published = self.pipeline.publish(path, attributes=till and {"till": till}).published
        same("the number published", len(lines), published)

    def consume(self, meanwhile=None):
        """`meanwhile` is called once the consumer has started, and before it handles any message."""
        self.model.apply()
        started_with = self.model.spec, self.model.generation
        with _WhenLogged("Consuming", meanwhile):
            found = self.pipeline.consume(until_idle=True)
        expected = self.model.consume(*started_with)
        same(
            "the consumer's accepted, rejected, filtered and erased",
            (expected["accepted"], expected["rejected"], expected["filtered"], expected["erased"]),
            (found.written + found.duplicates, found.rejected, found.filtered, found.erased),
        )

    def redrive(self, only_for_the_rule):
        found = self.pipeline.redrive(RULE if only_for_the_rule else None)
        same("the number redriven", (self.model.redrive(only_for_the_rule), 0), (found.redriven, found.left))

    def load(self, file, encoding="utf-8", replace=False, force=False):
        (self.folder / file.name).write_bytes(file.content)
        self.files += [] if file in self.files else [file]
        self.note("files loaded", file, encoding, f"{replace=} {force=}")
        self.model.apply()
        self.model.mark(present := now())
        options = {"date": file.day, "replace": replace, "force": force, "encoding": encoding}
        command = partial(self.pipeline.load, self.folder / file.name, **options)
        try:
            dates, asked, erased = self.model.load(file, encoding, replace, present)
        except Refused:
            self.note("loads refused for a sealed day")
            # A load first applies the spec and refiles what waits, as a replay does.
            refiling.refile_waiting(startup.prepare(self.pipeline.spec, self.pipeline.target))
            self.refused(command, "which is sealed", attempted=True)
            return
        results = command()
        same("the days that were rebuilt", dates, [result.date for result in results])
        for result in results:
            same(f"the erased rows of {result.date}", erased[result.date], result.erased)
            run = self.model.build(result.date, self.model.kept(), asked[result.date])
            self._end(self.model, result, run, force, by_load=True)

    def replay(self, which, force=False, withdraw=False, max_days=None):
        """`which` is a date, "pending" or "all"."""
        self.note("replays", which, f"{force=} {withdraw=} {max_days=}")
        if withdraw:
            self.model.withdraw(which)
        self.model.apply()
        self.model.refile()
        model = self.model
        options = {"force": force, "withdraw_replacement": withdraw, "max_days": max_days}
        with mock.patch.object(changed_days, "OBJECTS_LISTED_WHOLE", 0):
            results = {result.date: result for result in self.pipeline.replay(**_flags(which), **options)}
        self._forget_emptied_days()
        redone = self._only_reports(results.values()) if which == "pending" else set()
        rebuilt = results.keys() - redone
        least, most = _limit(model, max_days, force, rebuilt) if max_days else _choose(model, which, force)
        between("the days that were rebuilt", set(), rebuilt, most)
        for date in sorted(least | results.keys()):
            if date in redone:
                self.note("days that had only their reports redone")
                assert date in model.behind()[1] - least, f"{date} should not have had only its reports redone"
                self._end(model, results[date], model.redo_reports(date, model.kept()), force)
            elif date in results:
                self._end(model, results[date], model.build(date, model.kept()), force)
            else:
                unfinished = which == "pending" and date >= model.spec.day_of(now())
                assert unfinished and model.build(date, model.kept()).failed == {"volume_band"}, (
                    f"{date} was not rebuilt"
                )
        if which == "pending":
            left = {date for date in model.behind()[0] - model.pending()[1] if not model.days[date].held}
            same("the days whose reports are left behind", set(), left)

    def _only_reports(self, results):
        """The days among these whose rows were left as they were."""
        runs = self.pipeline.query(f"SELECT run_id FROM {self.name}_runs WHERE action = 'reports'")
        return {result.date for result in results if result.run_id in runs["run_id"].to_pylist()}

    def _end(self, model, result, run, force, by_load=False):
        self.note(f"days {result.status}", result.date, result.failed_checks)
        comparing.day_result(result, run)
        held = run.is_held(force, by_load)
        same(f"the status of {result.date}", "held" if held else "published", result.status)
        if model.days[result.date].sealed:
            self.note(f"sealed days {result.status}")
        for check in run.failed:
            self.note(f"days {'held by' if held else 'forced past'} {check}")
        model.end(result.date, run, held)

    def dry_run(self, which):
        self.note("dry runs", which)
        before, model = self.everything(), copy.deepcopy(self.model)
        results = self.pipeline.replay(**_flags(which), dry_run=True)
        same("what a dry run changed", set(), before ^ self.everything())
        same("the statuses of a dry run", set(), {result.status for result in results} - {"planned"})
        if model.spec.needs_new_epoch(model.applied):
            model = model.in_new_epoch()
            for result in results:
                same(f"the counts of {result.date}", model.build(result.date, {}).counts, comparing.counts_of(result))
            return
        # A dry run may also list a day that refiling would leave empty.
        earlier = self.model.dates()
        model.refile()
        least, most = _choose(model, which, force=False)
        behind, may_be_behind = model.behind() if which == "pending" else (set(), set())
        least |= {date for date in behind if not model.days[date].held}
        between("the days of a dry run", least, [result.date for result in results], most | earlier | may_be_behind)
        kept = model.kept()
        for result in results:
            run, published = model.build(result.date, kept), model.days[result.date].published
            comparing.day_result(result, run)
            kept |= {} if run.failed else {result.date: len(run.rows)}
            if not run.failed & {"empty_archive", "moves_to_replaced_day"}:
                growth = len(run.rows) - len(published.rows if published else [])
                same(f"the rows that {result.date} would gain", growth, result.added - result.removed)

    def refused_a_cast(self):
        """If a sealed day has a value that the spec's type cannot hold, see it refused, and put the old spec back."""
        try:
            self.model.in_new_epoch()
        except Refused:
            self.note("switches refused for a sealed day")
            self.refused(partial(self.pipeline.replay, all=True), "cannot be cast", attempted=True)
            self.edit(self.model.applied)
            return True
        return False

    def switch_epoch(self, force):
        """Run `replay --all` for a spec that needs it. If a held day bars the switch, the old spec is put back."""
        old, new = self.model, self.model.in_new_epoch()
        results = {result.date: result for result in self.pipeline.replay(all=True, force=force)}
        self.note("switches tried", f"{force=}", [(*vars(each).values(),) for each in results.values()])
        between("the days of the new epoch", new.dates(), results, new.dates() | old.dates())
        barred, held = False, []
        for date in sorted(new.dates() | old.dates()):
            run, (failed, doubtful) = new.build(date, new.kept()), old.bars_to_a_switch(date)
            if not (run.verdicts or new.days[date].sealed):
                run.failed = set()
            if new.days[date].sealed and not new.days[date].stored:
                self.note("sealed days carried over")
                run.overridden = run.failed | run.doubtful
            own_checks = run.failed | run.doubtful
            barred |= bool(failed) and not force
            if date in results:
                run.doubtful |= failed | doubtful
                comparing.day_result(results[date], run)
                barred |= run.is_held(force) and (
                    not old.days[date].may_stay_held or bool(run.failed & (failed | doubtful))
                )
                held += [date] if run.is_held(force) else []
            if run.verdicts or new.days[date].sealed:
                # The old epoch's bars are judged last, so later days are compared with a day that only they hold.
                new.end(date, run, replace(run, failed=run.failed & own_checks).is_held(force))
        for date, result in results.items():
            same(
                f"the status of {date}", "held" if date in held else "planned" if barred else "published", result.status
            )
        self.note("switches barred" if barred else "switches made")
        if barred:
            assert held, "the switch was barred, and no day is held"
            self.edit(old.applied)
        else:
            # The switch applies the spec after the days are built. So what a sealed day carried over as rejected
            # shows as soon as the stream accepts it.
            self.model, new.generation = new, new.generation + 1

    def tidy(self, days_later):
        """`days_later` makes today's rows of `_live` old enough to be dropped."""
        self.model.apply()
        with mock.patch.object(tidy, "LIVE_DAYS", 0 if days_later else tidy.LIVE_DAYS):
            found = self.pipeline.tidy()
        for name, number in vars(found).items():
            if number:
                self.note(f"tidies with {name}")

    def erase(self, users, dry_run_first):
        model = self.model
        self.note("erasures", users)
        self.up()
        if dry_run_first:
            before = self.everything()
            foreseen = self.pipeline.erase(users, dry_run=True)
            same("what a dry run changed", set(), before ^ self.everything())
        runs_before = self._current_runs()
        up_to_date = {date for date, day in model.days.items() if day.published and not day.held} - model.pending()[1]
        found = self.pipeline.erase(users)
        if dry_run_first:
            same(
                "what the dry run foresaw",
                *((each.records, each.rows, each.days, each.dead_letters) for each in (found, foreseen)),
            )
        records, losing = model.erase(set(users))
        assert found.records >= records, f"{found.records} records were erased, not {records}"
        changed = dict(sorted(self._current_runs().items() - runs_before.items()))
        between("the days that the erasure changed", losing, changed, set(runs_before))
        for date in changed:
            model.amend(date)
        rebuilt = [date for date, (_, action) in changed.items() if action == "rebuild"]
        unsealed = {date for date in changed if not model.days[date].sealed}
        may = {date for date in unsealed if not (model.days[date].held or model.is_stale(date))}
        between("the days that the erasure rebuilt", losing & up_to_date & unsealed, rebuilt, may)
        for date in rebuilt:
            model.end(date, model.build(date, model.kept()), held=False)
        for date in losing:
            kind = "rebuilt" if date in rebuilt else "pending or held" if date in unsealed else "sealed"
            self.note(f"erasures from {kind} days")
        self.compare_archive()

    def _current_runs(self):
        runs = self.pipeline.query(f"SELECT event_date, run_id, action FROM {self.name}_runs WHERE is_current")
        return {run["event_date"]: (run["run_id"], run["action"]) for run in runs.to_pylist()}

    def compare_archive(self):
        """No file has an erased subject's event, and every other record that counts or has not expired is there."""
        days, found = self.model.days.values(), comparing.archived_serials(self.archive)
        kept = {serial for day in days for each in day.filed | day.unexpired for serial in serials_in(each.data)}
        same("the events that the archive lacks", set(), kept - found)
        erased = (each for each in self.model.records if each.is_of(self.model.erased))
        same(
            "the erased events in the archive",
            set(),
            found & {serial for each in erased for serial in serials_in(each.data)},
        )

    def expire(self, moment):
        """Run `tidy` when all that arrived before this one of the model's moments is past `retention.archive`."""
        model, (time, number) = self.model, moment
        self.up()
        before = self.pipeline.status()
        comparing.status(before, model, comparing.view(self.pipeline, self.name, model))
        spared = {*before.pending, *before.held}
        self.note("expiries", number, "sparing", sorted(spared))
        self.edit(model.spec, retention={"archive": f"{RETAINED_DAYS}d"})
        with mock.patch.object(expiry, "now", lambda: time + timedelta(days=RETAINED_DAYS)):
            self.tidy(days_later=True)
        self.edit(model.spec)
        must, may = model.expire(number, spared)
        runs = self.pipeline.query(f"SELECT event_date FROM {self.name}_runs WHERE is_current AND sealed")
        sealed = set(runs["event_date"].to_pylist()) - spared
        between("the sealed days", must, sealed, may)
        for day in map(model.days.get, sealed):
            day.seal()
            day.unexpired = {message for message in day.unexpired if message.number > number}
        comparing.nothing_before(time, self.archive, spared)
        self.compare_archive()

    def lose_objects(self, date):
        for path in self.archive.glob(f"**/dt={date}/*.parquet"):
            path.unlink()
        # The model does not know which commands list the whole archive, and so would find this for themselves.
        self.job().archive.marks.mark([date])
        self.note("days that lost their objects", date)
        self.model.lose(date)

    def _refiled(self, date):
        """A copy of the model, in which the day has only the records that the present spec puts there."""
        model = copy.deepcopy(self.model)
        model.refile()
        model.move_misfiled([date], force=True)
        return model

    def trace(self, date, wanted_id):
        self.note("traces", date, wanted_id)
        copies = self.pipeline.trace(date, f"id = '{wanted_id}'" if wanted_id else "TRUE")
        model = self._refiled(date)
        verdicts = {each: model.spec.judge(each) for each in model.days[date].messages | model.days[date].unexpired}
        comparing.traced(copies, Run(model.spec, 0, verdicts, set()), wanted_id)

    def audit(self, date):
        found, model = self.pipeline.audit(date), self._refiled(date)
        self.note("audits that add up" if found.adds_up else "audits that do not add up", found)
        run, day, columns = model.build(date, {}), model.days[date], model.spec.columns
        same(f"the audit's counts of {date}", run.counts, comparing.counts_of(found))
        agrees = Counter(comparing.as_stored(run.rows, columns)) == Counter(self.shown[date])
        is_whole = not (day.missing or day.lost_remains)
        if not agrees or "archive_shrank" in run.failed:
            assert not found.adds_up, f"the audit of {date} passed, though readers do not see what the archive gives"
        elif is_whole and day.visible == run.contenders and day.ranked_by <= {model.spec.keep_latest}:
            assert found.adds_up, f"the audit of {date} failed: {found}"


def tables(pipeline):
    return clients.warehouse(pipeline.target).tables()


def _flags(which):
    return {which: True} if isinstance(which, str) else {"date": which}


def _choose(model, which, force):
    """Refile as a replay does. Returns the days that it must rebuild, and those that it may."""
    if which == "pending":
        held = {date for date, day in model.days.items() if day.held and (day.stored or day.sealed)}
        least, most = (dates | held for dates in model.pending())
        least -= {date for date in held if not (model.days[date].messages or model.days[date].published)}
    else:
        least = most = model.dates() if which == "all" else {which}
    least = model.move_misfiled(least, follow=isinstance(which, str), force=force)
    return least, most | least


def _limit(model, max_days, force, rebuilt):
    """As `_choose`, for `--max-days`. Where the manual leaves a choice, it takes the one that gives these days."""
    choices = model.most_urgent(max_days, model.spec.day_of(now()))
    chosen = min(choices, key=lambda days: len(rebuilt ^ copy.deepcopy(model).move_misfiled(days, False, force)))
    days = model.move_misfiled(chosen, follow=False, force=force)
    return days, days


class _WhenLogged(logging.Handler):
    """Calls a function, in the thread that logs, when Headrace first logs a line that starts with these words."""

    def __init__(self, words, function):
        super().__init__()
        self._words, self._function, self._logger = words, function, logging.getLogger("headrace")

    def __enter__(self):
        self._level = self._logger.level
        self._logger.setLevel(logging.INFO)
        self._logger.addHandler(self)

    def __exit__(self, *_):
        self._logger.removeHandler(self)
        self._logger.setLevel(self._level)

    def handle(self, record):
        if self._function and record.getMessage().startswith(self._words):
            function, self._function = self._function, None
            function()
