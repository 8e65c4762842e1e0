"""The short stateful run. soak.py is the long one."""

import pytest

from tests.stateful.story import Site, shrunk, stories


@pytest.fixture(scope="module")
def site():
    with Site.serving() as site:
        yield site


@pytest.mark.parametrize("story", list(stories(seed=1, steps=80)))
def test_commands_in_any_order_keep_the_promises(site, story):
    site.check(story)


def test_a_story_that_fails_is_shrunk_to_the_steps_that_matter():
    assert shrunk(list(range(40)), lambda story: {7, 8, 23} <= set(story)) == [0, 7, 8, 23, 39]
