"""One Protobuf message type, and the messages that are written with it."""

from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from headrace import limits
from headrace.formats.fitting import Habits, Misfit
from headrace.formats.protobuf.building import Builder, JsonReader
from headrace.formats.protobuf.counting import count
from headrace.formats.protobuf.descriptors import find_message
from headrace.formats.protobuf.spelling import Spellers


class ProtobufSchema:
    def __init__(self, content: bytes, name: str) -> None:
        self._descriptor = find_message(content, name)
        self._parse = GetMessageClass(self._descriptor).FromString
        self._spellers = Spellers(self._descriptor)
        self._spell = self._spellers.messages[self._descriptor]
        #: A body of up to this size cannot pass the limit, so its values need not be counted.
        self._small = limits.MESSAGE_VALUES // (2 + max(map(len, self._spellers.defaults.values()))) - 1

    def read(self, body: bytes) -> Any:
        try:
            if len(body) > self._small:
                count(body, self._descriptor)
            message = self._parse(body)
        except (DecodeError, IndexError):
            raise Misfit(
                f"it is cut short, nested too deeply, or not a {self._descriptor.full_name}; check message.type"
            ) from None
        return self._spell(message)

    def read_json(self, value: Any) -> Any:
        return JsonReader(self._spellers).read(self._descriptor, value)

    def write(self, event: Any, habits: Habits, as_json: bool) -> bytes:
        message = Builder(habits).message(self._descriptor, event)
        if missing := message.FindInitializationErrors():
            raise Misfit(f"{missing[0]}: it is required, but missing")
        if not as_json:
            return message.SerializeToString(deterministic=True)
        try:
            return json_format.MessageToJson(message, indent=None, descriptor_pool=self._descriptor.file.pool).encode()
        except (json_format.Error, DecodeError, TypeError, ValueError) as error:
            raise Misfit(f"Protobuf's JSON encoding cannot hold it: {error}") from None
