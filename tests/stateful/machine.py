"""The rule-based machine: what an operator may do to two pipelines in one site, in any order.

To add a command, give `Model` its effect, give `Driver` a method that runs it on both, and add a step here. To add a
key of the spec, give `Spec` a field and list its values in `CHOICES`.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from headrace import clients
from tests.stateful import comparing
from tests.stateful.driver import Driver, now, tables
from tests.stateful.events import DAYS, USERS
from tests.stateful.spec import CHOICES, ROLLING, SHAPES, Spec

SEEDS = strategies.integers(0, 999_999)
#: A step waits for this many others before it is taken again.
PAUSE = 2
#: A new pipeline takes one of these. About half are plain, and batches come more often than the other shapes.
SHAPE_ODDS = [*SHAPES, *["plain"] * 5, *["batches"] * 2]


@dataclass(frozen=True)
class Step:
    """Something that the operator does. Its function takes the machine, a driver, and a `Random`.

    Hypothesis chooses the rule and a seed, from which the step draws the rest. So `name:seed` is enough to repeat it.
    """

    function: Callable
    #: How many rules stand for this step. Hypothesis chooses evenly among the rules that it leaves on in an example.
    weight: int
    #: Whether a driver is ready for the step.
    when: Callable
    #: Whether the tables are compared after it. If not, any harm that it did shows after a later step.
    compared: bool

    def __set_name__(self, machine, name):
        def ready(machine):
            return not machine.drivers or (name not in machine.taken[-PAUSE:] and any(map(self.when, machine.drivers)))

        for number in range(self.weight):

            def run(machine, seed):
                # Hypothesis fills some examples with its simplest choice, the first rule with a seed of 0.
                if seed:
                    machine.take(name if machine.drivers else "start", machine.site.stir(seed))

            run.__name__ = f"{name}_{number}"
            setattr(machine, run.__name__, precondition(ready)(rule(seed=SEEDS)(run)))


def step(weight, when=lambda driver: True, compared=True):
    return partial(Step, weight=weight, when=when, compared=compared)


def applied(driver):
    return driver.model.spec == driver.model.applied


def dates(driver, wanted=lambda day: True):
    return [date for date, day in sorted(driver.model.days.items()) if (day.filed or day.published) and wanted(day)]


def settled(driver):
    touched = driver.model.pending()[1]
    return [
        date for date in dates(driver, lambda day: day.messages and not (day.held or day.sealed)) if date not in touched
    ]


def replaceable(driver):
    return [date for date in dates(driver, lambda day: day.published and day.published.loads) if date in DAYS]


def erasable(driver):
    """The model does not know what the tables still hold of messages that the archive has lost."""
    return len(driver.model.erased) < 4 and not any(day.lost or day.lost_remains for day in driver.model.days.values())


def reloadable(driver):
    """With no `time`, a file that is loaded for a day is a snapshot of that day, and not the file it was before."""
    return [file for file in driver.files if not file.day or file.timed == driver.model.spec.timed]


def changes(driver, new_epoch):
    """Each spec that differs from the driver's in one field, with the name of that field."""
    spec, applied = driver.model.spec, driver.model.applied
    others = [(name, replace(spec, **{name: value})) for name, values in CHOICES.items() for value in values]
    return [(name, other) for name, other in others if other != spec and other.needs_new_epoch(applied) == new_epoch]


def mends(driver):
    """The changes that let one of the dead letters through."""
    letters = [each for sent in driver.model.letters for each in sent.records if not driver.model.spec.judge(each).row]
    return [(name, spec) for name, spec in changes(driver, False) if any(spec.judge(each).row for each in letters)]


def change(driver, chance, options):
    name, spec = chance.choice(options)
    driver.note(f"changes of {name}", getattr(spec, name))
    driver.edit(spec)


class Operator(RuleBasedStateMachine):
    def __init__(self, site):
        super().__init__()
        self.site, self.prefix = site, site.begin_example()
        self.drivers, self.taken = [], []

    def take(self, name, seed):
        """Run one step, and compare the tables of the pipeline that it acted on."""
        chance = Random(seed)
        self.taken.append(name)
        with self.site.step(name, seed):
            if name == "start":
                driver = self._add_pipeline(chance)
            else:
                chosen = getattr(self, name)
                ready = [driver for driver in self.drivers if chosen.when(driver)]
                driver = ready[-1] if chance.random() < 0.25 else ready[0]
                self.site.note(None, driver.name)
                chosen.function(self, driver, chance)
            if name == "start" or chosen.compared:
                driver.compare_tables()

    def _add_pipeline(self, chance):
        fields = {name: chance.choice(values) for name, values in CHOICES.items() if chance.random() < 0.4}
        fields |= {"report": ROLLING} if chance.random() < 0.25 else {}
        shape = chance.choice(SHAPE_ODDS)
        # The second pipeline's name starts with that of the first.
        name = self.prefix + "_more" * len(self.drivers)
        self.site.note(f"pipelines of the shape {shape}", name, fields)
        driver = Driver(self.site.folder, name, Spec(**fields, shape=shape), self.site.note)
        if chance.random() < 0.5:  # The others get marks at their first `--max-days`.
            self.site.note("pipelines that have marks from the start")
            driver.job().archive.marks.begin(list)
        self.drivers.append(driver)
        driver.load(driver.events.file(chance, driver.model.spec.timed))
        driver.publish(driver.events.lines(chance))
        driver.compare_tables()
        return driver

    def teardown(self):
        for driver in self.drivers[:1]:
            warehouse = clients.warehouse(driver.pipeline.target)
            for table in tables(driver.pipeline):
                if self.prefix in table:
                    warehouse.drop(table)
            warehouse.query(f"DELETE FROM headrace__owners WHERE STARTS_WITH(owner, '{self.prefix}')")
        for driver in self.drivers:
            shutil.rmtree(driver.archive)

    @step(8, compared=False)
    def publish(self, driver, chance):
        driver.publish(driver.events.lines(chance))

    @step(5, lambda driver: driver.model.backlog)
    def consume(self, driver, chance):
        driver.consume()

    @step(4)
    def publish_and_consume(self, driver, chance):
        driver.publish(driver.events.lines(chance))
        driver.consume()

    @step(1, lambda driver: driver.model.backlog)
    def consume_with_an_older_spec(self, driver, chance):
        def meanwhile():
            change(driver, chance, changes(driver, new_epoch=False))
            chance.choice([driver.up, partial(driver.replay, "pending")])()
            driver.publish(driver.events.lines(chance))

        driver.consume(meanwhile)

    @step(5, lambda driver: driver.model.letters)
    def redrive(self, driver, chance):
        driver.redrive(only_for_the_rule=chance.random() < 0.3)
        if driver.model.backlog and chance.random() < 0.6:
            driver.consume()

    @step(4)
    def load(self, driver, chance):
        file = driver.events.file(chance, driver.model.spec.timed)
        driver.load(file, _encoding(file, chance), force=chance.random() < 0.15)

    @step(4, reloadable)
    def load_again(self, driver, chance):
        file = chance.choice(reloadable(driver))
        driver.load(file, _encoding(file, chance), replace=chance.random() < 0.4, force=chance.random() < 0.15)

    @step(2)
    def load_a_replacement(self, driver, chance):
        file = driver.events.file(chance, driver.model.spec.timed, chance.choice(DAYS))
        driver.load(file, replace=True, force=chance.random() < 0.15)

    @step(3, replaceable)
    def load_a_bad_replacement(self, driver, chance):
        """Its first row fails a check, which the spec is given if it lacks it."""
        date = chance.choice(replaceable(driver))
        driver.edit(replace(driver.model.spec, check="nothing_huge"))
        huge = {"at": f"{date}T09:00:00Z", "shop": "north", "version": 9, "qty": 500, "price": "3"}
        driver.load(driver.events.file(chance, driver.model.spec.timed, date, **huge), replace=True)

    @step(3, lambda driver: dates(driver, lambda day: day.dropped))
    def withdraw_a_replacement(self, driver, chance):
        driver.replay(chance.choice(dates(driver, lambda day: day.dropped)), withdraw=True)

    @step(3, lambda driver: dates(driver, lambda day: day.held))
    def force_a_held_day(self, driver, chance):
        driver.replay(chance.choice(dates(driver, lambda day: day.held)), force=True)

    @step(4)
    def replay_a_day(self, driver, chance):
        driver.replay(chance.choice([*dates(driver), DAYS[0]]))

    @step(3)
    def replay_many_days(self, driver, chance):
        driver.replay("all" if chance.random() < 0.2 else "pending", force=chance.random() < 0.15)

    @step(2, lambda driver: len(driver.model.pending()[1]) > 1)
    def replay_the_most_urgent_days(self, driver, chance):
        driver.replay("pending", max_days=chance.choice([1, 1, 2]))

    @step(1, applied)
    def dry_run(self, driver, chance):
        driver.dry_run(chance.choice([*dates(driver), "pending", "all"]))

    @step(4)
    def tidy(self, driver, chance):
        driver.tidy(days_later=chance.random() < 0.7)

    @step(4)
    def change_the_spec(self, driver, chance):
        change(driver, chance, changes(driver, new_epoch=False))
        driver.up()

    @step(5, compared=False)
    def edit_the_spec(self, driver, chance):
        """Whichever command next writes rows applies it."""
        change(driver, chance, changes(driver, new_epoch=False))

    @step(2)
    def shift_events_or_put_them_back(self, driver, chance):
        """The transform moves some events to another day, so the days that are rebuilt refile them."""
        spec = driver.model.spec
        other = chance.choice([name for name in CHOICES["transform"] if name != "shift"])
        change(
            driver, chance, [("transform", replace(spec, transform=other if spec.transform == "shift" else "shift"))]
        )
        driver.replay(chance.choice([*dates(driver), "pending"]))

    @step(4, mends)
    def mend_the_spec(self, driver, chance):
        """Often the dead letter's day has published without it by then."""
        if chance.random() < 0.4:
            driver.replay("pending")
        change(driver, chance, mends(driver) or changes(driver, new_epoch=False))
        driver.up()
        if chance.random() < 0.5:
            driver.redrive(only_for_the_rule=False)
            driver.consume()

    @step(2)
    def change_the_epoch(self, driver, chance):
        change(driver, chance, changes(driver, new_epoch=True))
        pipeline = driver.pipeline
        commands = [pipeline.up, partial(pipeline.consume, until_idle=True), partial(pipeline.replay, pending=True)]
        driver.refused(chance.choice(commands), "replay --all")
        if driver.refused_a_cast():
            return
        if chance.random() < 0.15:
            driver.dry_run("all")
        driver.switch_epoch(force=chance.random() < 0.4)

    @step(2, lambda driver: applied(driver) and settled(driver))
    def lose_a_day_of_the_archive(self, driver, chance):
        driver.lose_objects(chance.choice(settled(driver)))

    @step(3, erasable)
    def erase(self, driver, chance):
        driver.erase(chance.sample(USERS, chance.choice([1, 1, 2])), dry_run_first=chance.random() < 0.2)

    @step(2, lambda driver: driver.model.erased, compared=False)
    def search_the_archive(self, driver, chance):
        driver.compare_archive()

    @step(2)
    def expire(self, driver, chance):
        if chance.random() < 0.6:
            driver.replay("pending")
        driver.model.mark(now())
        driver.expire(chance.choice([*driver.model.moments[1:], driver.model.moments[-1]]))

    @step(1, applied)
    def take_a_name_in_use(self, driver, chance):
        """The first time, this starts the second pipeline."""
        if len(self.drivers) == 1:
            self._add_pipeline(chance)
        [other] = [each for each in self.drivers if each is not driver]
        name = chance.choice(
            [f"{other.name}_totals" if other.model.applied.report else other.name, f"{other.name}_daily"]
        )
        self._refuse_report(driver, name, f"belongs to the pipeline {other.name}")
        other.compare_tables()

    @step(1, applied)
    def meet_a_foreign_table(self, driver, chance):
        """Its name is like those that the pipeline makes and drops."""
        name = driver.name + chance.choice(["__e1", "_daily__e1", "_x__e1", "__scratch_mine", "_notes"])
        driver.pipeline.query(f"CREATE OR REPLACE TABLE {name} AS SELECT 7 AS figure")
        if "__" not in name:
            self._refuse_report(driver, name, "did not make")
        driver.foreign.add(name)

    def _refuse_report(self, driver, name, naming):
        driver.edit(driver.model.spec, reports={name: "SELECT 1 AS figure"})
        driver.refused(driver.pipeline.up, naming)
        driver.edit(driver.model.spec)

    @step(3, applied)
    def audit(self, driver, chance):
        driver.audit(chance.choice(dates(driver) or DAYS))

    @step(2, compared=False)
    def trace(self, driver, chance):
        driver.trace(chance.choice(dates(driver) or DAYS), chance.choice([None, None, "a", "ü"]))

    @step(2, compared=False)
    def read_the_views(self, driver, chance):
        spec = driver.model.applied
        comparing.further_views(driver.pipeline, driver.name, spec, driver.shown, tables(driver.pipeline))

    @step(3, compared=False)
    def status(self, driver, chance):
        comparing.status(driver.pipeline.status(), driver.model, driver.shown)

    @step(3, compared=False)
    def list_dead_letters(self, driver, chance):
        comparing.dead_letters(driver.pipeline, driver.model)


def _encoding(file, chance):
    return "latin-1" if file.name.endswith(".csv") and chance.random() < 0.4 else "utf-8"
