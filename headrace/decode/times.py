"""One date or time, as people and programs write it. Nothing here depends on the host's zone or locale."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

import msgspec

from headrace.decode import clock, spellings
from headrace.decode.spellings import LOOKALIKES, Unreadable
from headrace.spec import patterns, zones
from headrace.spec.formats import EPOCH_FORMATS
from headrace.spec.patterns import MONTHS, WEEKDAYS

OUT_OF_RANGE = "outside the years 1 to 9999"

#: Hours from UTC, for the abbreviations that have one meaning. IST, BST, CST and PST each have several.
_ABBREVIATIONS = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0},
    **{"wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "wat": 1, "cat": 2, "sast": 2, "eat": 3},
    **{"pkt": 5, "wib": 7, "wita": 8, "hkt": 8, "sgt": 8, "wit": 9, "jst": 9, "kst": 9},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
}
#: In a mail date, RFC 5322 says which meaning these have.
_MAIL_ABBREVIATIONS = {"cst": -6, "cdt": -5, "pst": -8}
_MAIL_DATE = re.compile(r"(?:[a-z]{3}, *)?\d\d? +[a-z]{3} +\d\d(?:\d\d)? +\d\d:\d\d(?::\d\d)? +[a-z]{3}(?: *\(.*\))?")

_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(MONTHS, 1) for size in (3, 4, 9)}
_WEEKDAY_NUMBERS = {name[:3]: number for number, name in enumerate(WEEKDAYS, 1)}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" *(?:(?P<half>[ap])\.?m\b\.?|(?P<joined_half>[ap])\.?m\.?(?=z|utc|gmt))?"
)
_MOMENT = re.compile(
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAY_NUMBERS)})[a-z]*\.?,? +)?(?P<date>.+?)"
    rf"(?:(?:t|(?<=/\d{{4}}):|,? +(?:at )?){_CLOCK}(?P<zone>.*))?",
    re.ASCII,
)
_TIME_OF_DAY = re.compile(f"t?{_CLOCK}(?P<zone>.*)", re.ASCII)
#: C's asctime, Java's Date and the `date` command print the year after the time.
_LATE_YEAR = re.compile(r"(?<= )\d{4}(?= |$)")
_ZONE = re.compile(
    # An offset's hour may have one digit only straight after GMT or UTC, since 9:00-9:30 is a span of time.
    r"(?:(?:z|utc?|gmt)? *(?P<offset>[-+](?:\d\d|(?<=[ct].)\d)(?::?[0-5]\d(?::[0-5]\d)?)?:?))?"
    rf" *(?P<name>{patterns.ZONE_NAME})?"
    r" *(?:\[!?(?P<bracketed>[^]=]+)\])?(?:\[u-ca=(?:iso8601|gregory)\])?"
    r" *(?P<comment>\(.*\))?"
    r"(?: *m=[-+][\d.]+)?",  # Go adds the reading of its monotonic clock.
    re.ASCII,
)
#: What may follow an offset. Other words, such as BC, would change the meaning.
_ZONE_LIKE = re.compile(r"[a-z]{1,4}t|utc|ms[kd]|wib|wita|.*[/\d].*")
_DOTNET_DATE = re.compile(r"\\?/date\((-?\d{1,15})(?:[-+]\d{4})?\)\\?/", re.ASCII)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(text: str, pattern: str | None) -> datetime:
    """A date or time, with a tzinfo only if the text has an offset or a zone."""
    if not pattern and re.fullmatch(r"-?[\d.]+", text) and text.count(".") < 2:
        raise Unreadable(f"an ambiguous number for a date; {_advice(text)}")
    try:
        return _by_pattern(text, pattern) if pattern else _by_shape(text)
    except (ValueError, OverflowError):
        raise Unreadable(f"not a real date in the format {pattern}" if pattern else "not a real date or time") from None


def time_of_day(text: str, pattern: str | None) -> time:
    try:
        if pattern:
            value = _by_pattern(text, pattern).timetz()
        elif found := _TIME_OF_DAY.fullmatch(text.translate(LOOKALIKES).lower()):
            value = _clock(found).replace(tzinfo=_zone(found["zone"]))
        elif re.fullmatch(r"[\d.]+", text):
            raise Unreadable("an ambiguous number for a TIME; set format, such as '%H%M%S', or epoch_ms from midnight")
        else:
            raise ValueError
    except (ValueError, OverflowError):
        raise Unreadable("not a real time of day" + (f" in the format {pattern}" if pattern else "")) from None
    if value.tzinfo:
        raise Unreadable("a TIME has no offset; make the column a STRING")
    return value


def epoch(text: str, unit: str) -> int:
    """The microseconds in a count of `unit`. A count that is far out of range is refused here, to fit 64 bits."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        raise Unreadable(f"not a number; to read texts too, set format: [{unit}, iso8601]")
    count = spellings.scaled(text, EPOCH_FORMATS[unit])
    if not clock.EARLIEST - clock.DAY <= count <= clock.LATEST + clock.DAY:
        raise Unreadable(OUT_OF_RANGE)
    return int(count)


def likely_units(count: float) -> list[str]:
    """The epoch formats under which the count is a time from 1990 to 2099. No two of them overlap."""
    return [unit for unit, each in EPOCH_FORMATS.items() if 631_152_000e6 <= count * each < 4_102_444_800e6]


def _advice(number: str) -> str:
    """Name only a format that fits the number's size, since any other would give a wrong time without a word."""
    for pattern, digits in (("%Y%m%d", 8), ("%Y%m%d%H%M%S", 14)):
        if len(number) == digits and number.startswith(("19", "20")):
            return f"set format: '{pattern}'"
    count = float(number) if number.strip("-.") else 0
    if 30_000 <= count < 70_000:
        return "if it is a spreadsheet's count of days, export it as 2024-03-25"
    if units := likely_units(count):
        return f"set format: {units[0]}"
    return f"set format to the unit that it counts: {', '.join(EPOCH_FORMATS)}"


#: The names for an instant's two parts in Firestore's libraries, Protocol Buffers and Java.
_INSTANT_FIELDS = (
    ("_seconds", "_nanoseconds"),
    ("seconds", "nanoseconds"),
    ("seconds", "nanos"),
    ("epochSecond", "nano"),
)
_instant_parts = msgspec.json.Decoder(dict[str, int | str]).decode


def instant(token: str) -> int:
    """The microseconds since 1970 in a JSON object of seconds and nanoseconds. The nanoseconds may be left out."""
    try:
        parts = _instant_parts(token)
        if str(parts.get("type")).startswith("firestore/timestamp/"):
            del parts["type"]
        for seconds, nanoseconds in _INSTANT_FIELDS:
            if seconds in parts and parts.keys() <= {seconds, nanoseconds}:
                whole, fraction = (spellings.integer(str(parts.get(name, 0)), None) for name in (seconds, nanoseconds))
                if 0 <= fraction < 10**9:
                    count = whole * 10**6 + fraction // 1_000
                    if not clock.EARLIEST <= count <= clock.LATEST:
                        raise Unreadable(OUT_OF_RANGE)
                    return count
    except msgspec.DecodeError:
        pass
    raise Unreadable("expected TIMESTAMP, got an object that is not {seconds, nanos}")


def _by_shape(text: str) -> datetime:
    if re.fullmatch(r"\d{8}T\d{6}\S*", text):
        return datetime.fromisoformat(text)
    text = text.translate(LOOKALIKES).lower()
    if text.startswith("[") and text.endswith("]"):  # As in a web server's log.
        text = text[1:-1]
    if found := _DOTNET_DATE.fullmatch(text):  # Its count is from UTC, whatever offset follows.
        return _UNIX_EPOCH + timedelta(milliseconds=int(found[1]))
    found = _MOMENT.fullmatch(text)
    if not found:
        raise ValueError
    day, zone = found["date"], found["zone"] or ""
    if re.fullmatch(r"[a-z]+ +\d\d?|\d\d? +[a-z]+", day) and (year := _LATE_YEAR.search(f" {zone}")):
        day, zone = f"{day} {year[0]}", _LATE_YEAR.sub("", f" {zone}", count=1)
    return datetime.combine(
        _day(day, found["weekday"]), _clock(found), _zone(zone, mail=bool(zone and _MAIL_DATE.fullmatch(text)))
    )


def _day(text: str, weekday: str | None) -> date:
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    names = [part for part in parts if part in _MONTH_NUMBERS]
    digits = [part for part in parts if part.isascii() and part.isdigit()]
    if len(parts) != 3 or len(names) > 1 or len(names) + len(digits) != 3:
        raise ValueError
    if len(digits[0]) != 4 and len(digits[-1]) != 4:
        # Old mail and HTTP dates have a short year. Their weekday confirms the order and the century.
        if weekday and names == [parts[1]] and len(parts[2]) == 2:
            day = date(_full_year(parts[2]), _MONTH_NUMBERS[parts[1]], int(parts[0]))
            if day.isoweekday() == _WEEKDAY_NUMBERS[weekday]:
                return day
        raise Unreadable("ambiguous date with a short year; set format, such as '%d/%m/%y' or '%m/%d/%y'")
    year_first = len(digits[0]) == 4
    year, rest = int(digits.pop(0 if year_first else -1)), [int(part) for part in digits]
    if names:
        return date(year, _MONTH_NUMBERS[names[0]], rest[0])
    if year_first or rest[1] > 12:
        return date(year, rest[0], rest[1])
    # Wherever dates are written with dots, the day comes first.
    if rest[0] > 12 or rest[0] == rest[1] or "." in text:
        return date(year, rest[1], rest[0])
    raise Unreadable("ambiguous date; set format, such as '%d/%m/%Y' or '%m/%d/%Y'")


def _full_year(digits: str) -> int:
    return int(digits) + (2000 if int(digits) <= 68 else 1900)


def _microseconds(fraction: str | None) -> int:
    return int((fraction or "").ljust(6, "0")[:6])


def _clock(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if half := found["half"] or found["joined_half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if half == "p" else 0)
    return time(hour, minute, second, _microseconds(found["fraction"]))


def _zone(text: str, mail: bool = False) -> tzinfo | None:
    """The zone in what follows a time of day. Where there is both an offset and a name, the offset decides."""
    found = _ZONE.fullmatch(text.strip())
    if not found:
        raise ValueError
    name = found["name"] or found["bracketed"]
    if found["offset"]:
        if found["name"] and not _ZONE_LIKE.fullmatch(found["name"]):
            raise ValueError
        return _offset(found["offset"])
    if name:
        return _named_zone(name, mail)
    if text.strip():
        raise ValueError
    return None


def _offset(text: str) -> tzinfo:
    if text == "z":
        return UTC
    digits = text[1:].replace(":", "")
    digits = digits.zfill(len(digits) + len(digits) % 2).ljust(6, "0")
    length = timedelta(hours=int(digits[:2]), minutes=int(digits[2:4]), seconds=int(digits[4:]))
    return timezone(-length if text[0] == "-" else length)


def _named_zone(name: str, mail: bool = False) -> tzinfo:
    if name[0] in "+-":
        return _offset(name)
    hours = _ABBREVIATIONS.get(name, _MAIL_ABBREVIATIONS.get(name) if mail else None)
    if hours is not None:
        return timezone(timedelta(hours=hours))
    if "/" in name and name in zones.names():
        return zones.zone(zones.names()[name])
    if _ZONE_LIKE.fullmatch(name):
        raise Unreadable("an unknown or ambiguous time zone; send an offset, or a name such as Europe/Paris")
    raise ValueError


def _by_pattern(text: str, pattern: str) -> datetime:
    found = patterns.expression(pattern).match(text)
    if not found or found.end() < len(text):
        raise ValueError
    parts = {directive: value.lower() for directive, value in found.groupdict().items()}
    hour = int(parts["I"]) % 12 + 12 * (parts.get("p") == "pm") if "I" in parts else int(parts.get("H", 0))
    wall = time(hour, int(parts.get("M", 0)), int(parts.get("S", 0)), _microseconds(parts.get("f")))
    zone = _offset(parts["z"]) if "z" in parts else _named_zone(parts["Z"]) if "Z" in parts else None
    return datetime.combine(_day_by_pattern(parts), wall, zone)


def _day_by_pattern(parts: dict[str, str]) -> date:
    if parts.keys() & set("jUWV"):
        # strptime knows the arithmetic of weeks. It is given only numbers, which no locale changes.
        if name := parts.get("a") or parts.get("A"):
            parts = parts | {"u": str(_WEEKDAY_NUMBERS.get(name[:3], 0))}
        numbers = {directive: value for directive, value in parts.items() if directive in "YyGjUWVuw"}
        if "j" in parts or parts.keys() & set("uw"):
            return datetime.strptime(" ".join(numbers.values()), " ".join(f"%{key}" for key in numbers)).date()
    name = parts.get("b") or parts.get("B")
    year = _full_year(parts["y"]) if "y" in parts and "Y" not in parts else int(parts.get("Y", 1900))
    return date(year, _MONTH_NUMBERS.get(name, 0) if name else int(parts.get("m", 1)), int(parts.get("d", 1)))
