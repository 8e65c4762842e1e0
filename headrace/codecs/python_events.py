"""An event from Python as the bytes of a message, with every value exact."""

import dataclasses
import math
import sys
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec

from headrace.errors import UsageError

Event = Mapping[str, Any] | bytes | str

# As a number, a Decimal means the same whatever `format` its column has.
_encoder = msgspec.json.Encoder(decimal_format="number")
_READY = frozenset({str, int, bool, type(None), bytes})
# These are made once, since they are tested for each value of each event.
_MAPPINGS, _FRACTIONS = (dict, Mapping), (float, Decimal)


def encode(event: Event) -> bytes:
    """Bytes and text are sent as they are; a mapping as a JSON object."""
    try:
        if isinstance(event, _MAPPINGS):
            return _encoder.encode(_exact(event, "the event"))
        if isinstance(event, str):
            return event.encode()
    except RecursionError:
        raise UsageError("The event contains itself, or is nested too deeply to be written as JSON.") from None
    except (TypeError, ValueError) as error:
        raise UsageError(f"The event cannot be written as JSON in UTF-8: {error}.") from None
    if isinstance(event, bytes | bytearray | memoryview):
        return bytes(event)
    raise UsageError(f"An event is a dict, bytes or str; got {type(event).__name__}. Publish one at a time.")


def _exact(value: Any, name: object) -> Any:
    """Prepare a value for the encoder, which by itself would write NaN as null and round a time zone's offset."""
    if isinstance(value, _FRACTIONS):
        if not (math.isfinite(value) if isinstance(value, float) else value.is_finite()):
            raise UsageError(f"The field {name!r} is {value}, which JSON cannot hold. Use None for a missing value.")
        return float(value) if isinstance(value, float) else value
    if isinstance(value, _MAPPINGS):
        return {key: item if type(item) in _READY else _exact(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in _READY else _exact(item, name) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value) in _READY or isinstance(value, UUID | bytearray | memoryview):
        return value
    if isinstance(value, Enum):
        return _exact(value.value, name)
    # NumPy is slow to import, and a program that has its values has imported it.
    if (np := sys.modules.get("numpy")) and isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return _exact(value.tolist(), name)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _exact(dataclasses.asdict(value), name)
    raise UsageError(f"The field {name!r} is of type {type(value).__name__}, which JSON cannot hold. Convert it first.")
