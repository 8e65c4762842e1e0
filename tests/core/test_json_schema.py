"""The JSON Schema for editors, judged by `jsonschema` on specs as a YAML parser types them."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml

from headrace.errors import UsageError
from headrace.spec import parse_spec
from headrace.spec.json_schema import json_schema
from tests.support.project import HEADRACE, ROOT, SHARED

SCHEMA = json_schema()
SMALLEST = "name: orders\ncolumns: {id: STRING, at: TIMESTAMP}\n"
FILES = [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("headrace/cli/demo/*.yaml"), *SHARED.glob("examples/*.yaml")]


def mistakes(text):
    return [error.message for error in jsonschema.Draft7Validator(SCHEMA).iter_errors(yaml.safe_load(text))]


def keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", {}).items()
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from keys(inner)


def test_the_command_prints_a_valid_schema_with_no_spec_at_hand(tmp_path):
    printed = json.loads(subprocess.run([HEADRACE, "schema"], cwd=tmp_path, capture_output=True, check=True).stdout)

    jsonschema.Draft7Validator.check_schema(printed)
    assert printed == SCHEMA


def test_every_key_has_a_description():
    """To add one, put a docstring under the key in the spec's model."""
    found = list(keys(SCHEMA))

    assert {"name", "from", "max_rejected", "schema", "project"} <= {name for name, _ in found}
    assert [name for name, schema in found if not schema.get("description")] == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_examples_are_valid(path):
    assert mistakes(path.read_text()) == []


def test_the_manuals_specs_are_valid():
    blocks = [
        text for page in ROOT.glob("docs/**/*.md") for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
    ]
    parts = [part for part in map(yaml.safe_load, blocks) if part.keys() & SCHEMA["properties"].keys()]

    assert len(parts) > 5
    assert [found for part in parts for found in mistakes(yaml.safe_dump(yaml.safe_load(SMALLEST) | part))] == []


@pytest.mark.parametrize(
    "text",
    [
        "name: orders\ncolumns: {id: string, n: {type: Int64, from: 2005}, ok: {type: BOOL, default: false}}",
        SMALLEST + "key: id\nkeep: First\nnulls: [NULL, N/A, -1]\nignore: debug",
        SMALLEST + "checks:\nrules:\nstream: {window: 500ms}\nretention: {archive: 90d}",
        SMALLEST + "message: {format: JSON, compression: GZIP, split: true}",
        SMALLEST + "gcp: {region: us-east1}\nenvironments:\n  dev:\n  live: {gcp: {project: shop-live, bucket: raw}}",
        SMALLEST + "reports: {a: SELECT 1, b: {sql: SELECT 1, lookback: 6d}}",
    ],
)
def test_what_the_model_forgives_is_valid(text):
    parse_spec(text)

    assert mistakes(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "name: orders",
        "name: orders\ncolumns: {id: TEXT}",
        "name: orders\ncolumns: {id: {type: STRING, form: a}}",
        SMALLEST + "keys: [id]",
        SMALLEST + "keep: newest",
        SMALLEST + "checks: {max_rejected: 5}",
        SMALLEST + "environments: {live: {stream: {windows: 1s}}}",
    ],
)
def test_a_mistake_is_found_by_both(text):
    with pytest.raises(UsageError):
        parse_spec(text)

    assert mistakes(text)
