"""A seeded run of the machine. All its examples share one set of local services, which run in this process."""

import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from itertools import count, takewhile
from pathlib import Path
from random import Random
from unittest import mock

import hypothesis
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import run_state_machine_as_test

from headrace import Pipeline
from tests.stateful import thrift
from tests.stateful.machine import Operator
from tests.stateful.shapes import SCHEMA_FILES
from tests.stateful.spec import TOWNS

STEPS_PER_EXAMPLE = 50
#: Given more, Hypothesis spends the first on very short examples, and later ones on near copies.
EXAMPLES_PER_ROUND = 4


class _Stop(BaseException):
    """Ends a round of examples. Hypothesis lets it through, where it would run a failed example again."""


class Site:
    def __init__(self, folder, seed, report):
        self.folder, self._seed, self._report = folder, seed, report
        #: How often each step ran, the CPU seconds that it took, and how often each outcome was reached.
        self.steps, self.seconds, self.outcomes = Counter(), Counter(), Counter()
        #: The exception of each step that failed, with a note of the steps that led to it.
        self.findings = []
        self._examples, self._limit = 0, None
        for edition, towns in TOWNS.items():
            lines = ["shop,town", *map(",".join, towns.items())]
            (folder / f"towns{edition}.csv").write_text("\n".join(lines) + "\n")
        for name, content in SCHEMA_FILES.items():
            (folder / name).write_bytes(content)

    @classmethod
    @contextmanager
    def serving(cls, seed=0, report=lambda text: None, exact=False):
        with tempfile.TemporaryDirectory(prefix="headrace-stateful-") as name:
            folder = Path(name)
            (folder / "site.yaml").write_text("{name: site, columns: {id: STRING}}")
            with nullcontext() if exact else thrift.applied(), Pipeline(folder / "site.yaml").serving():
                yield cls(folder, seed, report)

    def explore(self, steps):
        """Let Hypothesis choose this many steps. After a finding, it goes on with new pipelines."""
        self._limit = self.steps.total() + steps
        settings = hypothesis.settings(
            max_examples=EXAMPLES_PER_ROUND,
            stateful_step_count=STEPS_PER_EXAMPLE,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            deadline=None,
            database=None,
            derandomize=False,
        )
        # Hypothesis would also draw the numbers that it finds in the source of every imported module. A seed would then
        # give other steps after any edit, and beside other tests.
        with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None):
            for number in takewhile(lambda _: self.steps.total() < self._limit, count()):
                seeded = hypothesis.seed(f"{self._seed} {number}")(lambda: Operator(self))
                with suppress(_Stop):
                    run_state_machine_as_test(seeded, settings=settings)

    def repeat(self, steps):
        """Take the steps of one example again. Each is `name:seed`, as a failure prints them."""
        machine, self._limit = Operator(self), None
        with suppress(_Stop):
            for name, seed in (step.split(":") for step in steps):
                machine.take(name, int(seed))
        machine.teardown()

    def begin_example(self):
        """Returns a name that no earlier example has used."""
        self._examples += 1
        self._taken, self._log = [], []
        return f"shop{self._examples:05}"

    def stir(self, seed):
        """Hypothesis favours small numbers and ones that it has drawn before, which would give the same events."""
        return Random(f"{self._seed} {self.steps.total()} {seed}").randrange(10**6)

    @contextmanager
    def step(self, name, seed):
        if self.steps.total() == self._limit:
            raise _Stop
        self._taken.append(f"{name}:{seed}")
        self._log.append(self._taken[-1])
        started = time.process_time()
        try:
            yield
        except Exception as error:
            error.add_note("\n".join(["", *self._log, ""]))
            error.add_note(f"To repeat it: python -m tests.stateful.soak --repeat {' '.join(self._taken)}")
            self.findings.append(error)
            self._report(f"Finding {len(self.findings)}:\n{''.join(traceback.format_exception(error))}")
            raise _Stop from None
        finally:
            self.steps[name] += 1
            self.seconds[name] += time.process_time() - started
        if self.steps.total() % 250 == 0:
            self._report(f"{self.steps.total():,} steps")

    def note(self, outcome, *details):
        """Count an outcome, and log its details under the current step."""
        if outcome:
            self.outcomes[outcome] += 1
        if details:
            self._log.append(f"    {f'{outcome}: ' if outcome else ''}{' '.join(map(str, details))}")
