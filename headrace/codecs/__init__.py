"""The formats of a message's body. Each is turned into JSON, which is all that the columns read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # The process of a transform imports this package, and must start quickly.
    from headrace.spec import Spec


class Codec(Protocol):
    def to_json(self, bodies: Sequence[bytes], attributes: Sequence[str | None]) -> list[bytes | str]:
        """For each body, its exact JSON as bytes, or as a str the reason that it cannot be read.

        `attributes` holds each message's attributes as a JSON object, or None. No JSON is over limits.OPENED_BYTES.
        """

    def from_json(self, event: bytes, attributes: Mapping[str, str] | None = None) -> tuple[bytes, dict[str, str]]:
        """A JSON event as a message's body, and the attributes that must go with it. Raises UsageError.

        The result includes the given attributes, which may choose the schema's revision and the encoding.
        """


def codec_for(spec: Spec, files: Mapping[str, bytes]) -> Codec | None:
    """None for JSON. `files` come from `read_files`. Raises UsageError for a schema that cannot be used."""
    if spec.message.format == "json":
        return None
    from headrace.codecs.revisions import Revisions  # A JSON pipeline does not wait for the formats' libraries.

    codec = Revisions(spec, files)
    codec.refuse_confusable()
    return codec
