"""What an operator may do. Each step takes a `Driver`, and a `Random` from which it draws its particulars.

A step that finds nothing to act on does nothing, so any list of steps is a story.
"""

from dataclasses import replace
from functools import partial

from tests.stateful import holds
from tests.stateful.driver import same
from tests.stateful.events import DAYS, USERS
from tests.stateful.observing import messages_in
from tests.stateful.spec import DEEP, EDITABLE

#: Each step's function and how often it is chosen, by its name.
STEPS = {}
#: Each way on may bring another hold to light, but no story needs this many.
MOST_WAYS_ON = 25


def step(weight):
    return lambda function: STEPS.setdefault(function.__name__, (function, weight))[0]


def _dates(driver):
    return sorted(date for date, day in driver.model.days.items() if day.filed or day.published is not None) or DAYS


def _edit(driver, chance, choices):
    spec = driver.model.spec
    name, value = chance.choice(
        [(name, each) for name in choices for each in choices[name] if each != getattr(spec, name)]
    )
    driver.note(f"changes of {name}", value)
    driver.edit(replace(spec, **{name: value}))


@step(2)
def publish(driver, chance):
    driver.publish(driver.events.lines(chance))


@step(7)
def publish_and_consume(driver, chance):
    publish(driver, chance)
    driver.consume()


@step(3)
def redrive(driver, chance):
    if driver.model.letters:
        driver.redrive()
        if chance.random() < 0.7:
            driver.consume()


@step(4)
def load(driver, chance):
    driver.load(driver.events.file(chance), force=chance.random() < 0.15)


@step(3)
def load_again(driver, chance):
    if files := list(driver.model.files):
        driver.load(chance.choice(files), replace=chance.random() < 0.5, force=chance.random() < 0.15)


@step(2)
def load_a_replacement(driver, chance):
    driver.load(driver.events.file(chance, chance.choice(DAYS)), replace=True, force=chance.random() < 0.15)


@step(2)
def load_a_bad_replacement(driver, chance):
    """Its first row fails a check. Then another file comes, which must not bring the replacement in unasked."""
    date = chance.choice(DAYS)
    driver.edit(replace(driver.model.spec, check="nothing_huge"))
    driver.pipeline.up()
    driver.load(driver.events.file(chance, date, shop="north", version=9, qty="500", price="3"), replace=True)
    if chance.random() < 0.5:
        driver.load(driver.events.file(chance, date))


@step(4)
def replay_a_day(driver, chance):
    driver.replay(date=str(chance.choice(_dates(driver))), force=chance.random() < 0.15)


@step(1)
def replay_all(driver, chance):
    driver.replay(all=True, force=chance.random() < 0.15)


@step(1)
def replay_one_urgent_day(driver, chance):
    driver.replay(pending=True, max_days=1)


@step(4)
def catch_up(driver, chance):
    """Afterwards every day is up to date or held, and `status` and `audit` say so."""
    flags = {"pending": True, **chance.choice([{}, {"max_days": 100}])}
    results = driver.replay(**flags)
    if driver.model.returning() - driver.held:  # A winner has gone from a day that came after its loser's.
        results = driver.replay(**flags)
    model, held = driver.model, {result.date for result in results if result.status == "held"}
    wanting = {date for date, day in list(model.days.items()) if model.is_stale(date) or day.lost & day.records}
    same("the days that are neither up to date nor held", set(), (wanting | model.returning()) - held)
    status = driver.pipeline.status()
    same("the days that are left pending", [], status.pending)
    same("the held days that status leaves out", set(), held - set(status.held))
    driver.compare(caught_up=True)
    if dates := [date for date in _dates(driver) if model.days[date].published and not held]:
        audit = driver.pipeline.audit(chance.choice(dates))
        assert audit.adds_up, f"the audit of a day that is up to date: {audit}"


@step(4)
def get_past_a_hold(driver, chance):
    """Do as each hold says, until the day publishes."""
    if not driver.held:
        return
    flags = {"date": str(chance.choice(sorted(driver.held)))}
    results = driver.replay(**flags)
    for _ in range(MOST_WAYS_ON):
        if not (held := [result for result in results if result.status == "held"]):
            return
        result = chance.choice(held)
        name, again = (
            chance.choice(result.failed_checks),
            {"all": True} if "all" in flags else {"date": str(result.date)},
        )
        finding = result.findings[name]
        driver.note(f"ways past {name}", result.date, finding)
        ways = holds.named_replays(finding)
        ways += ["restore"] if "restore" in finding.lower() and result.date in driver.backups else []
        # A finding that names no command is forced if it can be, and otherwise its day is given a good row.
        way = chance.choice(ways or [again | {"force": True} if result.forceable else "mend"])
        if way == "restore":
            driver.restore(result.date)
        elif way == "mend":
            driver.load(driver.events.flawless_file(chance, result.date))
        flags = way if isinstance(way, dict) else again
        results = driver.replay(**flags)
        stuck = [
            each for each in results if (each.date, each.status, each.failed_checks) == (result.date, "held", [name])
        ]
        assert way == "mend" or not stuck, f"the step that a hold names did not get past it: {way}, {stuck}"
    raise AssertionError(f"the steps that the holds name lead nowhere: {held}")


@step(2)
def dry_run(driver, chance):
    driver.dry_run(**chance.choice([{"date": chance.choice(_dates(driver))}, {"pending": True}, {"all": True}]))


@step(3)
def tidy(driver, chance):
    driver.pipeline.tidy()


@step(7)
def change_the_spec(driver, chance):
    """Whichever command next writes rows applies it."""
    _edit(driver, chance, EDITABLE)
    chance.choice([driver.pipeline.up, driver.pipeline.up, driver.consume, partial(replay_a_day, driver, chance)])()


@step(2)
def shift_events_or_put_them_back(driver, chance):
    _edit(driver, chance, {"transform": [None, "shift"]})
    replay_a_day(driver, chance)


@step(3)
def change_a_key_time_or_type(driver, chance):
    """If `up` asks for `replay --all` and that does not switch, the old spec is put back."""
    old, epoch = driver.model.spec, driver.seen.epoch()
    _edit(driver, chance, DEEP)
    with driver.refusable({"replay --all": True}):
        driver.pipeline.up()
        return
    if chance.random() < 0.15:
        driver.dry_run(all=True)
    driver.replay(all=True, force=chance.random() < 0.5)
    if driver.seen.epoch() == epoch:
        driver.edit(old)


@step(2)
def delete_objects(driver, chance):
    """Only what a published run has read can be missed."""
    status = driver.pipeline.status()
    unsettled = {*status.pending, *status.held, *status.sealed}
    objects = (path for date in _dates(driver) if date not in unsettled for path in driver.seen.objects(date))
    if paths := list(filter(messages_in, objects)):  # An erasure can leave an object with no messages.
        driver.delete(chance.choice(paths))
        driver.pipeline.tidy()  # The scheduled job does not see a change by hand until this has run.


@step(2)
def erase(driver, chance):
    if len(driver.model.erased) < 2 and not any(day.lost for day in driver.model.days.values()):
        driver.erase(chance.choice(list(USERS.values())))


@step(1)
def expire(driver, chance):
    if chance.random() < 0.6:
        driver.replay(pending=True)
    driver.expire()
