"""The user's transforms. The model calls one directly, and the pipeline's file is given its source.

A value from a CSV file is a text, so they accept a text wherever there is a number.
"""


def rename(event):
    return event | {"shop": "south"} if event["shop"] == "west" else event


def leave_out(event):
    return None if event["note"] == "rush" else event


def fail(event):
    if int(event["version"]) == 2:
        raise ValueError("the version is too new")
    return event


def shift(event):
    """Moves about half of the second day's events to the first."""
    if int(event["serial"]) % 2 and event.get("at"):
        return event | {"at": event["at"].replace("02-29", "02-28")}
    return event
