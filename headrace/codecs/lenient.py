"""JSON that breaks the standard in a way that common libraries do, and that still has only one meaning.

It is mended only once the parser has refused it, so that good JSON pays nothing. The archive keeps what was sent.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
#: All that is right, and then NaN, an infinity or a string with a control character. One left open runs to the end.
_NEXT_FAULT = re.compile(
    rb'(?P<right>(?:"(?:[^"\\\x00-\x1f]++|\\.)*+"|(?!NaN|-?Infinity)[^"])*+)'
    rb'(?:(?P<word>NaN|-?Infinity)|(?P<string>"(?:[^"\\]++|\\.)*+"?))?',
    re.DOTALL,
)
#: The first two are right as they are, and are matched only to step over them.
_ESCAPES = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F][0-9a-fA-F]{2}))")
_CONTROL = re.compile(rb"[\x00-\x1f]")
#: The first bytes of a character at the end of a string, or half of a surrogate pair written as if it were UTF-8.
_CUT_CHARACTER = re.compile(rb'(?:[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{1,2})(?=")|\xed[\xa0-\xbf][\x80-\xbf]')
_SURROGATE_PAIR = re.compile(rb"\xed[\xa0-\xaf][\x80-\xbf]\xed[\xb0-\xbf][\x80-\xbf]")


def mended(data: bytes) -> bytes:
    """NaN and the infinities become texts, half of a character becomes U+FFFD, and control characters are escaped."""
    data = data.removeprefix(BYTE_ORDER_MARK)
    if b"\\ud" in data or b"\\uD" in data:
        data = _ESCAPES.sub(lambda found: rb"\ufffd" if found["half"] else found[0], data)
    return _NEXT_FAULT.sub(_without_fault, data) if may_mend_quickly(data) or _CONTROL.search(data) else data


def _without_fault(found: re.Match[bytes]) -> bytes:
    if found["word"]:
        return b'%s"%s"' % (found["right"], found["word"])
    return found["right"] + _CONTROL.sub(lambda control: rb"\u%04x" % ord(control[0]), found["string"] or b"")


def may_mend_quickly(data: bytes) -> bool:
    return b"NaN" in data or b"Infinity" in data or data.startswith(BYTE_ORDER_MARK)


def quickly_mended(data: bytes) -> bytes:
    """Many times quicker than `mended`, for the faults that a feed has in every event. Use it only if it parses.

    This takes no care to skip strings, since quotes that it puts inside one leave JSON that does not parse.
    """
    data = data.removeprefix(BYTE_ORDER_MARK).replace(b"NaN", b'"NaN"')
    if b"Infinity" in data:
        return data.replace(b"Infinity", b'"Infinity"').replace(b'-"Infinity"', b'"-Infinity"')
    return data


def without_cut_characters(data: bytes) -> bytes:
    """A text that was cut to a number of bytes ends in U+FFFD. A lone byte stays, as it may be another encoding's."""
    data = _SURROGATE_PAIR.sub(
        lambda pair: pair[0].decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16").encode(),
        data,
    )
    return _CUT_CHARACTER.sub("\ufffd".encode(), data)


def decoder(kind: Any, **options: Any) -> Callable[[Any], Any]:
    """Like the `decode` of msgspec's Decoder, but it mends JSON that it would refuse."""
    strict = msgspec.json.Decoder(kind, **options).decode

    def decode(data: bytes) -> Any:
        try:
            return strict(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            data = bytes(data)
        if may_mend_quickly(data):
            with suppress(msgspec.DecodeError):
                return strict(quickly_mended(data))
        return strict(mended(data))

    return decode
