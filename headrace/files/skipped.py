"""Telling whether a file in a folder looks like data, although its name does not say so."""

import re
from pathlib import PurePosixPath

from headrace.files.layout import SEPARATORS

SAMPLE_BYTES = 16_384
#: Notes, pictures, programs, schemas and checksums, which often travel with data.
_OTHER_NAMES = re.compile(
    r"(readme|licen[cs]e|notice|changelog|(md5|sha\d*)sums)(\..*)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|pdf|docx?|html?|png|jpe?g|gif|svg|py|sh|sql|ya?ml|toml|ini|avsc|proto|desc|crc|md5|sha\d*|sig|asc)",
    re.IGNORECASE,
)


def is_named_as_other(path: str) -> bool:
    return bool(_OTHER_NAMES.fullmatch(PurePosixPath(path).name))


def looks_like_data(start: bytes) -> bool:
    """Everything does but nothing, and prose. What is binary may be compressed, or text in another encoding."""
    if re.search(rb"[\x00-\x08\x0e-\x1f]", start) or re.match(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*\{|<\?xml)', start):
        return True
    lines = [re.sub(r'"[^"]*"', "q", line).strip() for line in start.decode(errors="replace").splitlines()]
    lines = [line for line in lines if line]
    if len(lines) < 2:
        return bool(lines and re.search(rf"\S[{SEPARATORS}]\S", lines[0]))
    prose = [line for line in lines if " " in line and not re.search(rf"[{SEPARATORS}]\S|\t|\S {{2,}}\S", line)]
    # A table may have a space after each separator, but then its lines have the same number of them.
    counts = ([line.count(separator) for line in lines] for separator in SEPARATORS)
    return 2 * len(prose) <= len(lines) or any(each[-1] and 2 * each.count(each[-1]) > len(each) for each in counts)
