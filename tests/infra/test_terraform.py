"""Where the Terraform module must agree with the commands. `make test-infra` checks the module itself."""

import json
import re
from pathlib import Path

import pytest
import yaml

from headrace.dataflow.options import stream_job_name
from headrace.spec import load_spec
from headrace.target import Target

MODULE = Path(__file__).parents[2] / "infra" / "terraform"
NAMES = json.loads((MODULE / "tests" / "names.json").read_text())
WORKFLOW = yaml.safe_load((MODULE / "arrival.yaml").read_text())


@pytest.mark.parametrize("case", NAMES)
def test_the_names_that_terraform_is_held_to_are_the_commands(case):
    spec_file, _, environment = case.partition(" ")
    spec = load_spec(MODULE / "tests" / "specs" / spec_file, environment or None)
    ours = Target.of(spec, "gcp")
    expected = dict(NAMES[case])
    assert expected.pop("stream_job") == stream_job_name(spec)
    assert expected == {key: getattr(ours, key) for key in expected}


def values_of(key, node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    own = [node[key]] if isinstance(node, dict) and key in node else []
    return own + [value for child in children for value in values_of(key, child)]


def test_the_workflow_passes_over_what_is_not_a_finished_file():
    [pattern] = values_of("not_data", WORKFLOW)
    data = ["a.csv", "2025/03/a b.json.gz", "--force", "$(x); y.csv", "día_1.parquet", "a.part1.csv"]
    other = ["folder/", ".a.csv", "out/_SUCCESS", "_temporary/0/a.csv", "~$a.csv", "a.csv.tmp", "a.csv.PART"]
    assert [name for name in data + other if not re.search(pattern, name)] == data


def test_the_workflows_jumps_and_calls_lead_somewhere():
    for routine in WORKFLOW.values():
        assert set(values_of("next", routine)) <= {name for step in routine["steps"] for name in step}
    steps = [step for routine in WORKFLOW.values() for block in values_of("steps", routine) for step in block]
    bodies = [body.get("try", body) for step in steps for body in step.values()]
    calls = [body for body in bodies if "." not in body.get("call", ".")]
    assert {call["call"] for call in calls} == {"load", "read"}
    for call in calls:
        assert list(call["args"]) == WORKFLOW[call["call"]]["params"]
