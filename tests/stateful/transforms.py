"""The user's transforms. The model calls one directly, and the pipeline's file is given its source."""


def rename(event):
    return event | {"shop": "south"} if event["shop"] == "west" else event


def leave_out(event):
    return None if event["note"] == "rush" else event


def fail(event):
    if int(event["version"]) == 2:
        raise ValueError("the version is too new")
    return event


def shift(event):
    """Moves the gifts of the second day to the first."""
    if event["note"] == "gift" and event.get("at"):
        return event | {"at": event["at"].replace("02-29", "02-28")}
    return event
