"""Messages that were rejected: sending them to the dead-letter topic, and reading them there."""

from headrace.services.dead_letters.letter import restore_identity, send

__all__ = ["restore_identity", "send"]
