"""The messages that carry a spec's events: encoded in its format, with attributes that Pub/Sub accepts."""

import json
from collections.abc import Mapping

from headrace.codecs import codec_for
from headrace.errors import UsageError
from headrace.messages import WRITERS_ATTRIBUTES
from headrace.services.pubsub.requests import Unfit, attribute_problem
from headrace.spec import Spec
from headrace.spec.files import read_files
from headrace.target import Target


class Outgoing:
    def __init__(self, spec: Spec, target: Target) -> None:
        # A producer needs the schemas, but it may not have the transform's file.
        self._codec = codec_for(spec, read_files(spec.model_copy(update={"transform": None})))
        self._is_local = target.is_local

    @property
    def encodes(self) -> bool:
        return self._codec is not None

    def encoded(self, event: bytes, attributes: Mapping[str, str]) -> tuple[bytes, Mapping[str, str]]:
        """A JSON event as a body in the spec's format, and the attributes that go with it."""
        return self._codec.from_json(event, attributes) if self._codec else (event, attributes)

    def accepted(self, attributes: Mapping[str, str]) -> dict[str, str]:
        """The attributes to send. On Google Cloud, the encoding and the revision go under names that it allows."""
        for key, value in attributes.items():
            if not (isinstance(key, str) and isinstance(value, str)):
                raise UsageError(f"An attribute's name and value must be str; {key!r} is {type(value).__name__}.")
        renamed = WRITERS_ATTRIBUTES if self._codec and not self._is_local else {}
        sent = {renamed.get(key, key): value for key, value in attributes.items()}
        try:
            problem = attribute_problem(sent, as_pubsub=self._is_local)
        except UnicodeError as error:
            raise UsageError(f"An attribute cannot be written in UTF-8: {error}.") from None
        if problem:
            raise Unfit(problem)
        return sent


def attribute_text(attributes: Mapping[str, str]) -> str | None:
    """The attributes as a batch of messages holds them."""
    return json.dumps(attributes, ensure_ascii=False) if attributes else None
