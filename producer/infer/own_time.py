"""Telling an event's own time from the times of the things that it describes, by their names and places."""

from collections.abc import Collection

from headrace.producer.infer import naming

EVENT_TIME_WORDS = {"event", "happened", "occurred", "time", "timestamp", "ts"}
#: A name with only these beside the words above says no more than "when".
_FILLERS = {"at", "date", "on", "utc", "unix", "s", "ms", "us", "ns", "millis", "micros", "nano"}
#: A record with such a name is a part of the event. Any other is a thing with a life of its own, such as a repository.
_PARTS_OF_AN_EVENT = {
    *("after", "attributes", "body", "context", "data", "detail", "details", "envelope", "event", "header", "headers"),
    *("info", "log", "message", "meta", "metadata", "payload", "properties", "record", "source", "value"),
}
_ENDING_WORDS = {"deleted", "delete", "deletion", "removed"}


def says_only_when(path: str) -> bool:
    words = set(naming.words(path.rpartition(".")[2]))
    return bool(words) and words <= EVENT_TIME_WORDS | _FILLERS


def doubt(path: str, times: Collection[str], fields: Collection[str]) -> str | None:
    """Why the likeliest of the times that every event has may not be the event's own. It follows "since".

    `fields` are the paths of all the plain values.
    """
    *records, _ = path.split(".")
    beside = {each.rpartition(".")[2] for each in fields if each.split(".")[:-1] == records}
    if {"bucket", "metageneration"} <= beside and not says_only_when(path):
        return (
            "Cloud Storage sends the times of the object. The event's own is an attribute: add the column "
            "`event_time: {type: TIMESTAMP, attribute: eventTime}` and `time: event_time`"
        )
    # A record that holds the whole event is the event, whatever its name.
    holds_all = records and all(each.startswith(f"{records[0]}.") for each in fields)
    things = [name for name in records[bool(holds_all) :] if not set(naming.words(name)) <= _PARTS_OF_AN_EVENT]
    listed = f"If one of {', '.join(list(times)[:6])} is the event's own, make it a column and name it as `time`"
    if things and not (says_only_when(path) and len(times) == 1):
        return f"{path} seems to be a time of the {things[-1]}. {listed}"
    if len(times) > 1 and not says_only_when(path) and any(set(naming.words(each)) & _ENDING_WORDS for each in times):
        return f"the events describe things that were created at one time and deleted at another. {listed}"
    return None
