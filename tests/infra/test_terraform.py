"""Where the Terraform module must agree with the commands. `make test-infra` checks the module itself."""

import json
from pathlib import Path

import pytest

from headrace.spec import load_spec
from headrace.target import Target

MODULE = Path(__file__).parents[2] / "infra" / "terraform"
NAMES = json.loads((MODULE / "tests" / "names.json").read_text())


@pytest.mark.parametrize("case", NAMES)
def test_the_names_that_terraform_is_held_to_are_the_commands(case):
    spec_file, _, environment = case.partition(" ")
    spec = load_spec(MODULE / "tests" / "specs" / spec_file, environment or None)
    ours = Target.of(spec, "gcp")
    expected = dict(NAMES[case])
    assert expected == {key: getattr(ours, key) for key in expected}
