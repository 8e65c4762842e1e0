"""The name of everything in the archive.

<epoch>/dt=<day>/*.parquet                 messages under their event day
<epoch>/undated/<rule>/dt=<day>/*.parquet  messages whose time <rule> could not read, under their arrival day
<epoch>/dt=<day>/replace-<n>.json          a request to set some of the day's loads aside
<epoch>/ledger/<day>/*.manifest, .receipt  the objects that a run read, and those that have since been deleted or merged
<epoch>/changed/<day>[.<timed name>]       a mark that the day may have changed; `marks.py` explains them
<epoch>/changed/begun, complete            that writers leave marks, and that earlier changes have been marked too
sealed/dt=<day>/*.parquet                  what has not yet expired of a sealed day; no rebuild reads it
erasures/<timed name>.json, .receipt       an erasure's hashes, and its counts once it has finished
searches/<key>/*.json                      the objects that an unfinished erasure has found clean
loads/<id>.json, .done, .watched           a load's record, that it is complete, and that `load --watch` is done with it
files/<sha256>/<name>                      a delivered file, unchanged
catalog/<n>.json                           the spec that is applied; the highest number is current
plans/<fingerprint>.json                   a spec with its lookups
staging/<timed name>/                      the work in progress of one command
"""

import re
from datetime import date

CATALOG = "catalog"
ERASURES = "erasures"
SALT = f"{ERASURES}/salt"
FILES = "files"
LOADS = "loads"
SEALED = "sealed"
SEARCHES = "searches"
PLANS = "plans"
STAGING = "staging"
RECEIPT = ".receipt"

MESSAGES_NAME = re.compile(r".*/dt=\d{4}-\d\d-\d\d/\w+-\w+-[0-9a-f]{32}\.parquet")
REPLACEMENT_NAME = re.compile(r".*/dt=(?P<day>\d{4}-\d\d-\d\d)/replace-(?P<number>\d+)\.json")
MARK_NAME = re.compile(r".*/changed/(?P<day>\d{4}-\d\d-\d\d)(\.\w+)?")


def undated_folder(epoch: str, rule: str) -> str:
    return f"{epoch}/undated/{rule}"


def day_folder(parent: str, day: date) -> str:
    """`parent` is an epoch, or one of its undated folders."""
    return f"{parent}/dt={day}"


def messages(folder: str, origin: str, part: str, token: str) -> str:
    """`objects.Archived` explains the pieces of this name, and reads them back."""
    return f"{folder}/{origin}-{part}-{token}.parquet"


def replacement(epoch: str, day: date, number: int) -> str:
    return f"{day_folder(epoch, day)}/replace-{number:06}.json"


def ledger_folder(epoch: str, day: date | None = None) -> str:
    return f"{epoch}/ledger/{day}" if day else f"{epoch}/ledger"


def manifest(epoch: str, day: date, name: str) -> str:
    return f"{ledger_folder(epoch, day)}/{name}.manifest"


def object_receipt(epoch: str, day: date, name: str) -> str:
    return f"{ledger_folder(epoch, day)}/{name}{RECEIPT}"


def marks_folder(epoch: str) -> str:
    return f"{epoch}/changed"


def mark(epoch: str, day: date, holder: str = "") -> str:
    return f"{marks_folder(epoch)}/{day}.{holder}".removesuffix(".")


def marks_begun(epoch: str) -> str:
    return f"{marks_folder(epoch)}/begun"


def marks_complete(epoch: str) -> str:
    return f"{marks_folder(epoch)}/complete"


def load_record(load_id: str) -> str:
    return f"{LOADS}/{load_id}.json"


def load_done(load_id: str) -> str:
    return f"{LOADS}/{load_id}.done"


def load_watched(load_id: str) -> str:
    return f"{LOADS}/{load_id}.watched"


def delivered_file(sha256: str, path: str) -> str:
    name = re.sub(r"[^\w.-]", "_", path.rpartition("/")[2], flags=re.ASCII)[-200:].lstrip(".")
    return f"{FILES}/{sha256}/{name}"


def erasure(erasure_id: str) -> str:
    return f"{ERASURES}/{erasure_id}.json"


def receipt(erasure_id: str) -> str:
    return f"{ERASURES}/{erasure_id}{RECEIPT}"


def catalog(number: int) -> str:
    return f"{CATALOG}/{number:08}.json"


def plan(fingerprint: str) -> str:
    return f"{PLANS}/{fingerprint}.json"
