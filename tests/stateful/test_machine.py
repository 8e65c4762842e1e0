"""The short stateful run. soak.py is the long one."""

import pytest

from tests.stateful.site import Site

SEED = 1


@pytest.fixture(scope="module")
def site():
    with Site.serving(SEED) as site:
        yield site


def test_commands_in_any_order_agree_with_the_model(site):
    site.explore(steps=70)
    if site.findings:
        raise site.findings[0]
    assert len(site.steps) > 10
