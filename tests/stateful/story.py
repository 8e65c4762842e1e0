"""Telling seeded stories, each a list of steps on a new pipeline, and shrinking one that fails."""

import re
import shutil
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from random import Random

from headrace import Pipeline
from headrace.services import clients
from tests.stateful import thrift
from tests.stateful.driver import Driver
from tests.stateful.events import SCHEMA_FILES
from tests.stateful.spec import DEEP, EDITABLE, FIXED, TOWNS, Spec
from tests.stateful.steps import STEPS

STEPS_PER_STORY = 40
OPENING = ["start", "load", "publish_and_consume"]


def stories(seed, steps):
    """Each step is `name:seed`. The first, `start`, chooses the spec."""
    chance, weights = Random(seed), [weight for _, weight in STEPS.values()]
    for told in range(0, steps, STEPS_PER_STORY):
        names = [*OPENING, *chance.choices(list(STEPS), weights, k=min(STEPS_PER_STORY, steps - told) - len(OPENING))]
        yield [f"{name}:{chance.randrange(10**6)}" for name in names]


def shrunk(story, fails):
    """Leave out steps, in ever shorter runs, for as long as the rest still `fails`. The first and the last stay."""
    length = len(story) // 2
    while length:
        for start in reversed(range(1, len(story) - 1, length)):
            shorter = story[:start] + story[min(start + length, len(story) - 1) :]
            story = shorter if fails(shorter) else story
        length //= 2
    return story


class Site:
    """The local services, which run in this process and serve one story after another."""

    def __init__(self, folder):
        self.folder, self._numbers = folder, count()
        #: How often each step ran, the CPU seconds that it took, and how often each outcome was reached.
        self.steps, self.seconds, self.outcomes = Counter(), Counter(), Counter()
        for edition, towns in TOWNS.items():
            (folder / f"towns{edition}.csv").write_text("\n".join(["shop,town", *map(",".join, towns.items()), ""]))
        for name, content in SCHEMA_FILES.items():
            (folder / name).write_bytes(content)

    @classmethod
    @contextmanager
    def serving(cls, exact=False):
        with tempfile.TemporaryDirectory(prefix="headrace-stateful-") as name:
            (spec := Path(name, "site.yaml")).write_text("{name: site, columns: {id: STRING}}")
            with (
                nullcontext() if exact else thrift.applied(),
                thrift.like_an_old_large_site(),
                Pipeline(spec).serving(),
            ):
                yield cls(Path(name))

    def check(self, story, shrink=True):
        """Raises the story's failure, with a log of the fewest steps that still give it."""
        taken, error = self._tell(story)
        if error and shrink:
            kind = _kind(error)
            taken = shrunk(taken, lambda shorter: _kind(self._tell(shorter)[1]) == kind)
            error = self._tell(taken)[1] or error
        if error:
            raise error

    def _tell(self, story):
        """Returns the steps that were taken, and the exception that ended them, if any."""
        name, log, driver = f"shop{next(self._numbers):05}", [], None

        def note(outcome, *details):
            self.outcomes[outcome] += 1
            log.extend([f"    {outcome}: {' '.join(map(str, details))}"] if details else [])

        try:
            for taken, each in enumerate(story, 1):  # noqa: B007
                log.append(each)
                (kind, seed), started = each.split(":"), time.process_time()
                if kind == "start":
                    driver = Driver(self.folder, name, _first_spec(Random(seed), note), note)
                else:
                    STEPS[kind][0](driver, Random(seed))
                driver.compare()
                self.steps[kind] += 1
                self.seconds[kind] += time.process_time() - started
        except Exception as error:
            error.add_note("\n".join([*log, f"To repeat it: python -m tests.stateful.soak {' '.join(story[:taken])}"]))
            return story[:taken], error
        finally:
            if driver:
                _remove(driver.pipeline.target)
        return story, None


def _first_spec(chance, note):
    fields = {
        name: chance.choice(each)
        for name, each in (FIXED | EDITABLE | DEEP).items()
        if name in FIXED or chance.random() < 0.3
    }
    note(f"pipelines of the shape {fields['shape']}", fields)
    return Spec(**fields)


def _kind(error):
    """What failed, without the figures."""
    return error and (type(error), re.sub(r"\d", "", str(error).partition(":")[0]))


def _remove(target):
    """A pipeline's tables would slow down every later story."""
    warehouse = clients.warehouse(target)
    for table in warehouse.tables():
        if target.name in table:
            warehouse.drop(table)
    warehouse.query("DELETE FROM headrace__owners WHERE owner = @name", {"name": target.name})
    shutil.rmtree(target.archive_root)
