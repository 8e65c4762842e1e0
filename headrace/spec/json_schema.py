"""The spec's JSON Schema, for editors. It is made from the model, and accepts whatever the model accepts.

What depends on several keys, or on SQL, is left to `headrace check`.
"""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from headrace.spec.model import Environment, Spec

Schema = dict[str, Any]


def json_schema() -> Schema:
    schema = Spec.model_json_schema(schema_generator=_AsTyped, ref_template="#/definitions/{model}")
    sections, keys = schema.pop("$defs"), schema["properties"]
    # An environment has the spec's own sections, and each of the two may hold only a part of `gcp`.
    del sections["Gcp"]["required"]
    for name in Environment.model_fields:
        own = sections["Environment"]["properties"][name]
        sections["Environment"]["properties"][name] = keys[name] | own
    # A section that is left blank takes its default.
    for name in keys.keys() - set(schema["required"]):
        keys[name] = _or_blank(keys[name])
    sections["Environment"] = _or_blank(sections["Environment"])
    # Draft 7 is the one that all editors know.
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "definitions": sections}


def _or_blank(schema: Schema) -> Schema:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    rest = {key: value for key, value in schema.items() if key not in notes}
    return notes | {"anyOf": [each for each in rest.get("anyOf", [rest]) if each != _BLANK] + [_BLANK]}


_BLANK = {"type": "null"}


class _AsTyped(GenerateJsonSchema):
    """Describes the YAML that people type, where Pydantic would describe the values that it is read into."""

    def model_schema(self, schema: Any) -> Schema:
        keys = super().model_schema(schema)
        # A class's own name and docstring are for its maintainers.
        keys = {name: value for name, value in keys.items() if name not in ("title", "description")}
        short = schema["cls"].short_form
        return {"anyOf": [TypeAdapter(short).json_schema(schema_generator=_AsTyped), keys]} if short else keys

    def function_before_schema(self, schema: Any) -> Schema:
        """A choice that is tidied before it is checked may be in any letter case."""
        found = super().function_before_schema(schema)
        if schema["schema"]["type"] != "literal":
            return found
        words = (
            "".join(f"[{letter.upper()}{letter.lower()}]" for letter in word) for word in schema["schema"]["expected"]
        )
        return {"anyOf": [found, {"type": "string", "pattern": f"^({'|'.join(words)})$"}]}

    def str_schema(self, schema: Any) -> Schema:
        """Headrace reads `2005` as text, but an editor takes it for a number."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def timedelta_schema(self, schema: Any) -> Schema:
        return {"type": "string", "examples": ["10s", "1h", "30d"]}

    def default_schema(self, schema: Any) -> Schema:
        """An editor fills in a key's default, so only a plain one is given."""
        plain = isinstance(schema.get("default"), str | int | float)
        return super().default_schema(schema) if plain else self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
