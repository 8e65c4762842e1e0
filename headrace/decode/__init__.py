"""Messages in; rows and rejections out. The stream and replay share this, and nothing else rejects a message."""

from headrace.decode.decoder import Decoder, reason_group
from headrace.decode.results import Decoded

__all__ = ["Decoded", "Decoder", "reason_group"]
