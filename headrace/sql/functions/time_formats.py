"""FORMAT_DATE, PARSE_TIMESTAMP and their kin. The C library is not used, because it follows the machine's locale."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache

from headrace.errors import QueryError
from headrace.sql import zones
from headrace.sql.functions.table import LITERAL_CHECKS, python

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
_EPOCH = datetime(1970, 1, 1)
_ELEMENT = re.compile(r"%(E\*S|E\d+S|E4Y|Ez|[-_EO]?.)", re.DOTALL)
_SHORTHANDS = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "R": "%H:%M",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
    "r": "%I:%M:%S %p",
    "h": "%b",
}
#: The last letter of each element that a type lacks.
_OF_CLOCK, _OF_CALENDAR, _OF_ZONE = "cHIklMPpRrSsTX", "AaBbCcDdeFGghjmQsUuVWwxYy", "Zz"
_GROWTH = "30 * strlen($0)"


def offset_text(moment: datetime, separator: str, short: bool = False) -> str:
    seconds = int((moment.utcoffset() or timedelta()).total_seconds())
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}" + ("" if short and not minutes else f"{separator}{minutes:02}")


def _zone_name(moment: datetime) -> str:
    offset = offset_text(moment, "", short=True)
    return "UTC" if offset == "+00" else f"UTC{offset}" if len(offset) > 3 else f"UTC{int(offset):+}"


_WRITERS: dict[str, Callable[[datetime], object]] = {
    "A": lambda t: _DAYS[t.weekday()],
    "a": lambda t: _DAYS[t.weekday()][:3],
    "B": lambda t: _MONTHS[t.month - 1],
    "b": lambda t: _MONTHS[t.month - 1][:3],
    "C": lambda t: f"{t.year // 100:02}",
    "d": lambda t: f"{t.day:02}",
    "e": lambda t: f"{t.day:2}",
    "G": lambda t: t.isocalendar().year,
    "g": lambda t: f"{t.isocalendar().year % 100:02}",
    "H": lambda t: f"{t.hour:02}",
    "I": lambda t: f"{t.hour % 12 or 12:02}",
    "j": lambda t: f"{t.timetuple().tm_yday:03}",
    "k": lambda t: f"{t.hour:2}",
    "l": lambda t: f"{t.hour % 12 or 12:2}",
    "M": lambda t: f"{t.minute:02}",
    "m": lambda t: f"{t.month:02}",
    "n": lambda t: "\n",
    "P": lambda t: "am" if t.hour < 12 else "pm",
    "p": lambda t: "AM" if t.hour < 12 else "PM",
    "Q": lambda t: (t.month + 2) // 3,
    "S": lambda t: f"{t.second:02}",
    "s": lambda t: (t - _EPOCH.replace(tzinfo=t.tzinfo and UTC)) // timedelta(seconds=1),
    "t": lambda t: "\t",
    "U": lambda t: f"{(t.timetuple().tm_yday + 6 - t.isoweekday() % 7) // 7:02}",
    "u": lambda t: t.isoweekday(),
    "V": lambda t: f"{t.isocalendar().week:02}",
    "W": lambda t: f"{(t.timetuple().tm_yday + 6 - t.weekday()) // 7:02}",
    "w": lambda t: t.isoweekday() % 7,
    "Y": lambda t: t.year,
    "y": lambda t: f"{t.year % 100:02}",
    "Z": _zone_name,
    "z": lambda t: offset_text(t, ""),
    "Ez": lambda t: offset_text(t, ":"),
    "E4Y": lambda t: f"{t.year:04}",
    "E*S": lambda t: f"{t.second:02}" + f".{t.microsecond:06}".rstrip("0").rstrip("."),
    "%": lambda t: "%",
}


def _written(pattern: str, moment: datetime, lacks: str) -> str:
    def write(found: re.Match[str]) -> str:
        element = found[1]
        if element[-1] in lacks:
            return found[0]
        if element in _SHORTHANDS:
            return _written(_SHORTHANDS[element], moment, "")
        if element in _WRITERS:
            return str(_WRITERS[element](moment))
        if element[0] in "-_" and element[1:] in _WRITERS:  # A number with no padding, or with spaces.
            plain = str(_WRITERS[element[1]](moment))
            bare = re.sub(r"^[ 0]+(?=\d)", "", plain)
            return bare if element[0] == "-" else bare.rjust(len(plain))
        if re.fullmatch(r"E\d\d?S", element):
            digits = int(element[1:-1])
            return f"{moment.second:02}.{moment.microsecond:06}".ljust(digits + 3, "0")[: digits + 3].rstrip(".")
        raise ValueError(f"the format element {found[0]} is not supported.")

    return _ELEMENT.sub(write, pattern)


@python("FORMAT_DATE(STRING, DATE) STRING", growth=_GROWTH)
def format_date(pattern: str, day: date) -> str:
    return _written(pattern, datetime.combine(day, time()), _OF_CLOCK + _OF_ZONE)


@python("FORMAT_TIME(STRING, TIME) STRING", growth=_GROWTH)
def format_time(pattern: str, clock: time) -> str:
    return _written(pattern, datetime.combine(_EPOCH, clock), _OF_CALENDAR + _OF_ZONE)


@python("FORMAT_DATETIME|FORMAT_DATE(STRING, DATETIME) STRING", growth=_GROWTH)
def format_datetime(pattern: str, wall: datetime) -> str:
    return _written(pattern, wall, _OF_ZONE)


@python("FORMAT_TIMESTAMP|FORMAT_DATETIME|FORMAT_DATE(STRING, TIMESTAMP, STRING?) STRING", growth=_GROWTH)
def format_timestamp(pattern: str, moment: datetime, zone: str = "UTC") -> str:
    return _written(pattern, in_whole_minutes(moment, zone), "")


python("FORMAT_TIMESTAMP(STRING, DATETIME) STRING", growth=_GROWTH)(format_datetime)


def in_whole_minutes(moment: datetime, zone: str) -> datetime:
    """The local time as GoogleSQL prints it: old offsets such as +00:09:21 lose their seconds."""
    shown = zones.local(moment, zone)
    offset = shown.utcoffset() or timedelta()
    return (
        shown.astimezone(timezone(timedelta(minutes=int(offset / timedelta(minutes=1)))))
        if offset.seconds % 60
        else shown
    )


def _names(names: tuple[str, ...]) -> str:
    return f"(?i:{'|'.join([*names, *(name[:3] for name in names)])})"


#: The field that each element reads, and the text that it takes.
_READERS = {
    **dict.fromkeys("Aa", ("weekday_name", _names(_DAYS))),
    **dict.fromkeys("Bb", ("month_name", _names(_MONTHS))),
    **dict.fromkeys("de", ("day", r" ?\d{1,2}")),
    **dict.fromkeys("Hk", ("hour", r" ?\d{1,2}")),
    **dict.fromkeys("Il", ("hour12", r" ?\d{1,2}")),
    **dict.fromkeys("Pp", ("half", "(?i:[AP]M)")),
    "C": ("century", r"\d{1,2}"),
    "G": ("iso_year", r"\d{1,4}"),
    "j": ("day_of_year", r"\d{1,3}"),
    "M": ("minute", r"\d{1,2}"),
    "m": ("month", r"\d{1,2}"),
    "Q": ("quarter", "[1-4]"),
    "S": ("second", r"\d{1,2}"),
    "OS": ("second", r"[0-5]?\d"),
    "s": ("epoch", r"-?\d{1,18}"),
    "U": ("sunday_week", r"\d{1,2}"),
    "u": ("weekday", "[1-7]"),
    "V": ("iso_week", r"\d{1,2}"),
    "W": ("monday_week", r"\d{1,2}"),
    "w": ("weekday", "[0-6]"),
    "Y": ("year", r"\d{1,5}"),
    "y": ("short_year", r"\d{1,2}"),
    "Z": ("zone", r"\S+"),
    "z": ("offset", r"[Zz]|[-+]\d\d(?:\d\d)?"),
    "Ez": ("offset", r"[Zz]|[-+]\d\d(?::?\d\d)?"),
    "E4Y": ("year", r"\d{4}"),
    "E*S": ("second", r"\d{1,2}(?:\.\d+)?"),
}


@lru_cache(maxsize=64)
def _reader(pattern: str, lacks: str) -> tuple[re.Pattern[str], list[str]]:
    """A regular expression that never backtracks, and the field that each of its groups holds."""
    if len(pattern) > 1000:
        raise ValueError("a format is over the limit of 1,000 characters.")
    parts = _ELEMENT.split(_ELEMENT.sub(lambda found: _SHORTHANDS.get(found[1], found[0]), pattern))
    expression, fields = r"\s*+", []
    for place, part in enumerate(parts):
        if place % 2 == 0:
            if "%" in part:
                raise ValueError("a format cannot end with a single %.")
            expression += r"\s*+".join(map(re.escape, re.split(r"\s+", part, flags=re.ASCII)))
        elif part in ("n", "t", "%"):
            expression += "%" if part == "%" else r"\s*+"
        elif part[-1] in lacks:
            raise ValueError(f"the format element %{part} cannot be read into this type.")
        else:
            if digits := re.fullmatch(r"E(\d)S", part):
                field, takes = "second", r"\d{1,2}" + (rf"(?:\.\d{{1,{digits[1]}}})?" if int(digits[1]) else "")
            elif part in _READERS:
                field, takes = _READERS[part]
            else:
                raise ValueError(f"the format element %{part} is not supported.")
            if part == "Y" and not parts[place + 1] and place + 2 < len(parts):
                takes = r"\d{1,4}"
            expression += f"((?>{takes}))"
            fields.append(field)
    return re.compile(expression + r"\s*+", re.ASCII), fields


def _fields(pattern: str, value: str, lacks: str) -> dict[str, str]:
    expression, names = _reader(pattern, lacks)
    if not (found := expression.fullmatch(value)):
        raise ValueError(f"{value[:60]!r} does not match the format {pattern!r}.")
    fields: dict[str, str] = {}
    for name, read in zip(names, found.groups(), strict=True):
        if name == "month_name":
            name, read = "month", str([month[:3] for month in _MONTHS].index(read[:3].title()) + 1)
        elif name == "weekday_name":
            name, read = "weekday", str([day[:3] for day in _DAYS].index(read[:3].title()) + 1)
        elif name == "quarter":
            name, read, fields["day"] = "month", str(3 * int(read) - 2), "1"
        fields[name] = read
    return fields


def _day(fields: dict[str, str]) -> date:
    year = int(fields.get("year", 1970))
    if "short_year" in fields or "century" in fields:
        short = int(fields.get("short_year", 0))
        year = short + 100 * int(fields.get("century", 20 if short < 69 else 19))
    if "iso_year" in fields:
        return date.fromisocalendar(
            int(fields["iso_year"]), int(fields.get("iso_week", 1)), int(fields.get("weekday", 1)) or 7
        )
    new_year = date(year, 1, 1)
    if "day_of_year" in fields:
        day = new_year + timedelta(int(fields["day_of_year"]) - 1)
        if day.year != year:
            raise ValueError(f"the year {year} has no day {fields['day_of_year']}.")
        return day
    for name, first in (("sunday_week", 0), ("monday_week", 1)):
        if name in fields and "day" not in fields:
            if int(fields[name]) > 53:
                raise ValueError(f"the year {year} has no week {fields[name]}.")
            days = (first - new_year.isoweekday()) % 7 + (int(fields.get("weekday", first)) - first) % 7
            return new_year + timedelta(days + 7 * (int(fields[name]) - 1))
    return date(year, int(fields.get("month", 1)), int(fields.get("day", 1)))


def _wall(fields: dict[str, str]) -> datetime:
    hour = int(fields.get("hour", 0))
    if "hour12" in fields:
        if not 1 <= int(fields["hour12"]) <= 12:
            raise ValueError("the hour of a 12-hour clock must be from 1 to 12.")
        hour = int(fields["hour12"]) % 12 + 12 * (fields.get("half", "").upper() == "PM")
    second, _, fraction = fields.get("second", "0").partition(".")
    return clock_on(_day(fields), hour, int(fields.get("minute", 0)), int(second), fraction)


def clock_on(day: date, hour: int, minute: int, second: int, fraction: str) -> datetime:
    """A leap second is read as the start of the next minute."""
    if second == 60:
        return datetime.combine(day, time(hour, minute)) + timedelta(minutes=1)
    return datetime.combine(day, time(hour, minute, second, int(fraction[:6].ljust(6, "0"))))


@python("PARSE_DATE(STRING, STRING) DATE")
def parse_date(pattern: str, value: str) -> date:
    return _day(_fields(pattern, value, _OF_CLOCK + _OF_ZONE))


@python("PARSE_TIME(STRING, STRING) TIME")
def parse_time(pattern: str, value: str) -> time:
    return _wall(_fields(pattern, value, _OF_CALENDAR + _OF_ZONE)).time()


@python("PARSE_DATETIME(STRING, STRING) DATETIME")
def parse_datetime(pattern: str, value: str) -> datetime:
    return _moment(_fields(pattern, value, _OF_ZONE), "UTC")


@python("PARSE_TIMESTAMP(STRING, STRING, STRING?) TIMESTAMP")
def parse_timestamp(pattern: str, value: str, zone: str = "UTC") -> datetime:
    return _moment(_fields(pattern, value, ""), zone)


def _moment(fields: dict[str, str], zone: str) -> datetime:
    where = zones.zone(zone)
    if "epoch" in fields:
        return _EPOCH + timedelta(seconds=int(fields["epoch"]))
    if named := fields.get("offset") or fields.get("zone"):
        where = UTC if named in "Zz" and "offset" in fields else zones.zone(named)
    return zones.instant(_wall(fields), where)


for _kind in ("DATE", "TIME", "DATETIME", "TIMESTAMP"):
    LITERAL_CHECKS[f"FORMAT_{_kind}", 0] = lambda pattern: _written(pattern, _EPOCH, "")
    LITERAL_CHECKS[f"PARSE_{_kind}", 0] = lambda pattern: _reader(pattern, "")

#: The elements of CAST's FORMAT, longest first. Names are printed in the case in which the element is written.
_CAST_ELEMENTS = {
    "SS.FF3": "%E3S",
    "SS.FF6": "%E6S",
    "TZH:TZM": "%Ez",
    "YYYY": "%E4Y",
    "YY": "%y",
    "Month": "%B",
    "Mon": "%b",
    "MM": "%m",
    "DDD": "%j",
    "DD": "%d",
    "Dy": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%I",
    "MI": "%M",
    "SS": "%S",
    "AM": "%p",
    "PM": "%p",
}


def as_elements(pattern: str | None, reading: bool) -> str:
    """The FORMAT of a CAST, in the elements of FORMAT_TIMESTAMP."""

    def element(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0][1:-1].replace("%", "%%")
        known = next((name for name in _CAST_ELEMENTS if name.upper() == found[0].upper()), None)
        cased = known and _CAST_ELEMENTS[known] in ("%B", "%b", "%a", "%p")
        if not known or (known == "YY" if reading else known == "Month" or (cased and known != found[0])):
            raise QueryError(f"CAST with FORMAT {pattern!r} is not supported here. Use FORMAT_DATE or PARSE_DATE.")
        return (_CAST_ELEMENTS | ({"YYYY": "%Y", "SS": "%OS"} if reading else {}))[known]

    if pattern is None:
        raise QueryError("CAST with FORMAT is supported only with a fixed format.")
    return re.sub(rf"""(?i)"[^"\\]+"|SSSSS|{"|".join(map(re.escape, _CAST_ELEMENTS))}|[^-./,';: ]""", element, pattern)
