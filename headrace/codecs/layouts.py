"""What Avro and Protobuf share in comparing two schemas. A binary body has no names, only places."""

from collections.abc import Mapping


def moved(old: Mapping[str, int], new: Mapping[str, int], within: str) -> str | None:
    """Words for the first name that stands for another place than it did. A place may get a name that is new."""
    for name, place in old.items():
        if new.get(name, place) != place:
            return f"{name} in {within} has moved from place {place} to {new[name]}"
    return None
