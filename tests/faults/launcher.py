"""Runs the real command line, with its gRPC calls sent through the proxy and traps set between its steps.

A trap is a file named after a step. The first process to reach that step takes the file, and sends SIGKILL to the
process that it names, or to itself.
"""

import errno
import os
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

#: Imported once, by the server that each process is forked from. None of them starts a connection.
PRELOAD = ["apache_beam", "google.cloud.bigquery_storage_v1", "google.pubsub_v1", "sqlglot", "tests.faults.launcher"]

STREAM_STEPS = [
    "before the archive",
    "inside the archive",
    "after the archive",
    "after the append",
    "after the dead letter",
    "before the acknowledgement",
]
REPLAY_STEPS = ["after staging", "before the transaction", "after the transaction"]
TIDY_STEPS = ["after the merged object is written", "after a small object is deleted"]
LOAD_STEPS = ["before the request", "after the request", "after the load is complete", *REPLAY_STEPS[1:]]
UP_STEPS = ["after a topic is made", "after a table is made", "before the catalog"]
ERASE_STEPS = [
    "after the hashes are recorded",
    "after its first search",
    "after the rows are removed",
    "before an object is deleted",
    "after an object is deleted",
    "before the receipt",
]
#: An erasure reaches these only if a day has been published.
AMENDING_STEPS = ["before a day is amended", "after a day is amended"]
EXPIRY_STEPS = [
    "before a day's rows expire",
    "after a day's rows expire",
    "after a day is sealed",
    "before an object is deleted",
    "after an object is deleted",
    "before a delivered file is deleted",
]
#: While this file exists, a process that has the patch `heed_full_disk` can write only half of each archive object.
FULL_DISK = Path("traps", "full disk")


def launch(arguments, folder, output, environment, proxy_port, patches):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, suffix in (1, ".out"), (2, ".log"):
        os.dup2(os.open(output.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)

    from headrace.cli import main
    from headrace.target import Target

    if proxy_port:
        Target.grpc_address = lambda _: f"127.0.0.1:{proxy_port}"
    for patch in patches:
        patch()
    sys.argv = ["headrace", *arguments]
    main()


def trap_stream():
    from headrace.archive.epoch import Archive
    from headrace.consumer.append import Appender
    from headrace.services import dead_letters
    from headrace.services.pubsub import PubSub
    from headrace.services.storage.folder import FolderStore

    _trap(Archive, "write", "before the archive", "after the archive")
    _trap(FolderStore, "create", after="inside the archive")
    _trap(Appender, "append", after="after the append")
    _trap(dead_letters, "send", after="after the dead letter")
    _trap(PubSub, "acknowledge", before="before the acknowledgement")


def trap_replay():
    from headrace.services.warehouse.local import LocalWarehouse

    _trap(LocalWarehouse, "stage", after="after staging")
    _trap(LocalWarehouse, "transact", "before the transaction", "after the transaction")


def trap_tidy():
    from headrace.archive import epoch
    from headrace.services.storage.folder import FolderStore

    # Every small object is then merged, so the traps are reached however few there are.
    epoch.SMALL_OBJECTS = 0
    _trap(epoch.Archive, "remove", before="after the merged object is written")
    _trap(FolderStore, "delete", after="after a small object is deleted")


def trap_erase():
    from headrace.archive import erasures
    from headrace.decode.erasing import Eraser
    from headrace.replay.erase import rows
    from headrace.replay.rebuild import amending

    _trap(erasures, "record", after="after the hashes are recorded")
    _trap(Eraser, "clean", after="after its first search")
    _trap(amending, "commit", "before a day is amended", "after a day is amended")
    _trap(rows, "remove", after="after the rows are removed")
    _trap_deleting_messages()
    _trap(erasures, "finish", before="before the receipt")


def trap_expiry():
    from headrace.archive.loads import Loads
    from headrace.replay.retention import expiry

    _trap(expiry, "commit", "before a day's rows expire", "after a day's rows expire")
    _trap(expiry, "_seal", after="after a day is sealed")
    _trap_deleting_messages()
    _trap(Loads, "drop_file", before="before a delivered file is deleted")


def _trap_deleting_messages():
    from headrace.services.storage.folder import FolderStore

    steps = "before an object is deleted", "after an object is deleted"
    _trap(FolderStore, "delete", *steps, when=lambda _, name: "/dt=" in name)


def trap_load():
    from headrace.archive.epoch import Archive
    from headrace.archive.loads import Loads

    _trap(Archive, "replace_loads", "before the request", "after the request")
    _trap(Loads, "finish", after="after the load is complete")
    trap_replay()


def trap_up():
    from headrace.archive.catalog import Catalog
    from headrace.services.pubsub import PubSub
    from headrace.services.warehouse.local import LocalWarehouse

    _trap(PubSub, "ensure_topic", after="after a topic is made")
    _trap(LocalWarehouse, "ensure_table", after="after a table is made")
    _trap(Catalog, "change", before="before the catalog")


def compress_batches():
    """`publish` has no option to compress, so this makes it a producer that does."""
    import pyarrow as pa

    from headrace.services.pubsub import PubSub
    from tests.faults.model import body_of

    publish = PubSub.publish

    def compress_and_publish(self, topic, messages):
        bodies = pa.array(map(body_of, messages["data"].to_pylist()), pa.binary())
        return publish(self, topic, pa.table({"data": bodies, "attributes": messages["attributes"]}))

    PubSub.publish = compress_and_publish


def heed_full_disk():
    """A test cannot mount a small disk, so the error is raised where a file system reports it at the latest."""
    fsync = os.fsync

    def fsync_unless_full(descriptor):
        file = os.fstat(descriptor)
        if FULL_DISK.exists() and stat.S_ISREG(file.st_mode):
            os.ftruncate(descriptor, file.st_size // 2)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    os.fsync = fsync_unless_full


def die_before_acknowledging():
    from headrace.services.pubsub import PubSub

    PubSub.acknowledge = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


def hasten_stalls():
    from headrace.consumer.append import call

    call.STALL_SECONDS = 2.0


def shrink_rounds():
    """So that a small backlog is more than the consumer may hold."""
    from headrace.consumer.local_runner import intake

    intake.ROUND_MESSAGES, intake.REPLIES_AT_ONCE = 2_000, 1


def acknowledge_first():
    """The mistake that the order of durability is there to prevent."""
    from headrace.services.pubsub import PubSub

    pull = PubSub.pull

    def pull_and_acknowledge(self, subscription, *options):
        pulled = pull(self, subscription, *options)
        self.acknowledge(subscription, pulled.ack_ids)
        return pulled

    PubSub.pull = pull_and_acknowledge


def _trap(owner, name, before=None, after=None, when=lambda *_: True):
    original = getattr(owner, name)

    def trapped(*arguments, **keywords):
        _spring(when(*arguments) and before)
        result = original(*arguments, **keywords)
        _spring(when(*arguments) and after)
        return result

    setattr(owner, name, trapped)


def _spring(step):
    if step:
        with suppress(FileNotFoundError):
            victim = Path("traps", step).rename(f"traps/sprung by {os.getpid()}").read_text()
            os.kill(int(victim or os.getpid()), signal.SIGKILL)
