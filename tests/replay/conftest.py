from contextlib import ExitStack

import pytest

from tests.replay.helpers import SPEC


@pytest.fixture
def shop(project):
    """Makes a pipeline whose services run in this process."""
    with ExitStack() as stack:

        def make(spec=SPEC):
            made = project(spec, up=False)
            stack.enter_context(made.pipeline.serving())
            return made

        yield make
