"""The keys of a spec's `message` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from headrace.spec.base import Lower, Section, Text, listed

#: In a map of schemas, this key names the file for messages that have no id.
DEFAULT = "default"


def _split(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


class Message(Section):
    """How a message is opened into records."""

    format: Annotated[Literal["json", "avro", "protobuf"], Lower] = "json"
    """How messages are encoded. Avro and Protobuf need a `schema`."""
    schemas: Text | list[Text] | dict[Text, Text] | None = Field(default=None, alias="schema")
    """The file of the Avro schema or Protobuf descriptor set, a list of Avro's, or a file for each id."""
    type: Text | None = None
    """The full name of the Protobuf message."""
    # While it is not set it is left out of dumps, so that stored hashes of this section stay as they are.
    framing: Annotated[Literal["confluent", "single_object"], Lower] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """The prefix by which each body names its schema."""
    compression: Annotated[Literal["gzip", "zstd"], Lower] | None = None
    """How messages are compressed. One that is not compressed still reads."""
    split: Annotated[Text | bool, BeforeValidator(_split)] = False
    """True if a message is a JSON list or JSON Lines of several events, or the path of such a list."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.format != "json") != bool(self.schemas):
            raise ValueError("the formats avro and protobuf need a `schema`, and json takes none")
        is_confluent = self.framing == "confluent"
        if (self.format == "protobuf") != bool(self.type) and (self.type or not is_confluent):
            raise ValueError("the format protobuf needs a `type`, the message's full name, and no other takes one")
        if self.framing == "single_object" and self.format != "avro":
            raise ValueError("the framing single_object is Avro's, so it needs `format: avro`")
        if isinstance(self.schemas, list) and self.schemas[1:] and (is_confluent or self.format == "protobuf"):
            raise ValueError("give each file of `schema` under its id, as in {7: first, 12: second}")
        for key in self.schemas if is_confluent and isinstance(self.schemas, dict) else ():
            if key != DEFAULT and not (re.fullmatch(r"0|[1-9][0-9]{0,9}", key) and int(key) < 2**32):
                raise ValueError(f"the keys of `schema` are the registry's ids, such as 7, or {DEFAULT}; got {key!r}")
        return self

    @property
    def schema_files(self) -> list[str]:
        return list(self.schemas.values()) if isinstance(self.schemas, dict) else listed(self.schemas or [])
