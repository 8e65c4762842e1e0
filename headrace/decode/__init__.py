"""Messages in; rows and rejections out. The stream and replay share this, and nothing else rejects a message."""

from headrace.decode.problems import reason_group
from headrace.decode.results import Decoded

__all__ = ["Decoded", "reason_group"]
