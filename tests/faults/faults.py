"""The faults. Each starts a publisher and returns it, once the fault is known to have struck."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from headrace.services.endpoints import lock_holder
from tests.faults.launcher import (
    AMENDING_STEPS,
    ERASE_STEPS,
    EXPIRY_STEPS,
    FULL_DISK,
    LOAD_STEPS,
    REPLAY_STEPS,
    STREAM_STEPS,
    TIDY_STEPS,
    UP_STEPS,
    die_before_acknowledging,
    trap_erase,
    trap_expiry,
    trap_load,
    trap_replay,
    trap_tidy,
    trap_up,
)
from tests.faults.neighbour import DAY, Neighbour
from tests.faults.proxy import Abort, Code, error_reply, fail, lose_reply
from tests.faults.rig import wait_for


@dataclass(frozen=True)
class Fault:
    name: str
    inflict: Callable


def strike(trial, chosen, fault, times=1):
    """Give the next calls that are `chosen` to `fault`. Returns whether they have all come, as a function."""
    struck = []

    def inject(call):
        if len(struck) >= times or not chosen(call):
            return call.forward()
        struck.append(None)
        return fault(call)

    trial.rig.proxy.fault = inject
    return lambda: len(struck) >= times


def is_append(call):
    return call.method == "AppendRows"


def is_event(call):
    return call.method == "Publish" and not call.is_dead_letter()


def is_acknowledgement(call):
    return call.method == "Acknowledge"


def upset_calls(chosen, fault, trial, most=4):
    struck = strike(trial, chosen, fault, trial.random.randint(1, most))
    publisher = trial.publish()
    trial.wait_for("the calls", struck)
    return publisher


def stall_append(trial):
    """It may still commit, after the consumer has given up on it and sent the rows again."""
    seconds = trial.random.uniform(1, 3)

    def stall(call):
        time.sleep(seconds)
        return call.forward()

    struck = strike(trial, is_append, stall)
    publisher = trial.publish()
    trial.wait_for("an append", struck)
    return publisher


def cut_off_broker(trial):
    publisher = under_way(trial)
    trial.wait_for("calls to the broker", strike(trial, lambda call: not is_append(call), fail, 6))
    return publisher


def block_archive(trial):
    """A file stands where the archive needs a folder, which stops root too."""
    drafts = Path(trial.rig.target.archive_root, "drafts")

    def blocked():
        with suppress(FileNotFoundError):
            drafts.rename(trial.rig.folder / f"drafts {time.time_ns()}")
        with suppress(OSError):
            drafts.touch(exist_ok=False)
        return drafts.is_file()

    def complaints():
        return sum(consumer.log.count("archive write failed") for consumer in trial.consumers)

    before = complaints()
    trial.wait_for("the archive to be blocked", blocked)
    publisher = trial.publish()
    trial.wait_for("the archive to fail", lambda: complaints() >= before + 3)
    if trial.random.random() < 0.5:
        trial.random.choice(trial.consumers).kill()
    drafts.unlink()
    return publisher


def fill_the_disk(trial):
    def complaints():
        return sum(consumer.log.count("No space left on device") for consumer in trial.consumers)

    before, full = complaints(), trial.rig.folder / FULL_DISK
    full.touch()
    publisher = trial.publish()
    trial.wait_for("the archive to fail", lambda: complaints() >= before + 3)
    if trial.random.random() < 0.5:
        trial.random.choice(trial.consumers).kill()
    full.unlink()
    return publisher


def under_way(trial):
    """Start publishing, and return at a random moment while the events are on their way."""
    struck = strike(trial, is_event, lambda call: call.forward())
    publisher = trial.publish()
    trial.wait_for("the publisher", struck)
    time.sleep(trial.random.uniform(0, 0.6) * trial.random.random())
    return publisher


def kill_consumer(trial):
    publisher = under_way(trial)
    trial.random.choice(trial.consumers).kill()
    return publisher


def kill_services(trial):
    publisher = under_way(trial)
    trial.rig.kill_services()
    trial.rig.up()
    return publisher


def kill_consumer_at(step, trial):
    trial.rig.set_trap(step)
    publisher = trial.publish()
    trial.wait_for(f"a death {step}", lambda: any(consumer.status for consumer in trial.consumers))
    return publisher


def kill_services_at(step, trial):
    sprung = trial.rig.set_trap(step, trial.rig.services_pid)
    publisher = trial.publish()
    trial.wait_for(step, sprung)
    trial.rig.kill_services()
    trial.rig.up()
    return publisher


def kill_publisher(trial):
    """With a request on its way, which may or may not be stored. The whole file is then sent again."""
    stored = trial.random.random() < 0.5
    reached = []

    def hang(call):
        reached.append(call.forward() if stored else None)
        while call.context.is_active():
            time.sleep(0.01)
        raise Abort()

    strike(trial, is_event, hang)
    publisher = trial.publish()
    trial.wait_for("the publisher", lambda: reached)
    publisher.kill()
    return publisher


def change_consumers(trial):
    """From one to two, who both stay for the faults that follow, or back."""
    if len(trial.consumers) == 1:
        trial.keep_consumers(2)
        return trial.publish()
    publisher = under_way(trial)
    trial.consumers.pop(0).drain()
    return publisher


def kill_redrive(trial):
    """Between publishing and acknowledging. The consumer rejects them all again meanwhile."""
    sent = []
    strike(trial, lambda call: call.is_dead_letter(), lambda call: (call.forward(), sent.append(None))[0])
    publisher = trial.publish().finish()
    trial.wait_for("a dead letter", lambda: sent)
    trial.rig.start("dead-letters", "redrive", patches=[die_before_acknowledging]).finish(-signal.SIGKILL)
    trial.rig.run("dead-letters", "redrive")
    return publisher


def kill_tidy_at(step, trial):
    """What it leaves half merged stays so, for the faults and the checks that follow."""
    publisher = trial.publish()
    archive = Path(trial.rig.target.archive_root)
    trial.wait_for("an archive object", lambda: any(archive.glob("**/dt=*/*.parquet")))
    trial.rig.set_trap(step)
    trial.rig.start("tidy", patches=[trap_tidy]).finish(-signal.SIGKILL)
    return publisher


def kill_replacement_at(step, trial):
    """Readers see the old file or the new one, whole, also after a replay. Running it again ends the replacement."""
    publisher, neighbour = trial.publish(), Neighbour(trial.rig)
    neighbour.start("up").finish()
    old, new = ["a", "b", "c"], ["a", "d"]
    neighbour.load(old).finish()
    trial.rig.set_trap(step)
    neighbour.load(new, "--replace", patches=[trap_load]).finish(-signal.SIGKILL)
    assert neighbour.ids() == (new if step == "after the transaction" else old)
    neighbour.start("replay", "--pending").finish(0, 3)
    assert neighbour.ids() in (old, new)
    neighbour.load(new, "--replace").finish()
    assert neighbour.ids() == new
    neighbour.audit()
    return publisher


def kill_load_of_equal_lines_at(step, trial):
    """With no key, equal lines are events of their own, and each counts once however often its file is sent."""
    publisher, neighbour = trial.publish(), Neighbour(trial.rig, keyed=False)
    neighbour.start("up").finish()
    short, longer = ["a", "a", "b"], ["a", "a", "a", "b"]
    for _ in range(2):
        neighbour.start("publish", neighbour.file(short)).finish()
    neighbour.start("consume", "--until-idle").finish()
    trial.rig.set_trap(step)
    neighbour.load(longer, patches=[trap_load]).finish(-signal.SIGKILL)
    assert neighbour.ids() == (longer if step == "after the transaction" else short)
    neighbour.load(longer).finish()
    assert neighbour.ids() == longer
    found = neighbour.audit()
    assert (found["raw"], found["kept"]) == (10, 4), found
    return publisher


def kill_erasure_at(step, trial):
    """The customer's events go on arriving, during both attempts and after them."""
    publisher, table = trial.publish(), "sales_daily" if step in AMENDING_STEPS else "sales"
    if step in AMENDING_STEPS:
        trial.wait_for("a row", lambda: trial.rig.query("SELECT 1 AS found FROM sales LIMIT 1"))
        trial.rig.run("replay", "--date", trial.rig.query("SELECT MIN(event_date) AS day FROM sales")[0][0])
    [[customer]] = wait_for("a row", lambda: trial.rig.query(f"SELECT customer FROM {table} ORDER BY id LIMIT 1"))
    trial.model.erased.add(customer)
    trial.rig.set_trap(step)
    trial.rig.start("erase", customer, "--yes", patches=[trap_erase]).finish(-signal.SIGKILL)
    again = trial.publish()
    trial.rig.run("erase", customer, "--yes")
    for table in "sales_live", "sales_daily", "sales__beaten":
        assert not trial.rig.query(f"SELECT id FROM {table} WHERE customer = '{customer}'"), f"{table} has {customer}"
    again.finish()
    assert_nothing_doubled(trial)
    return publisher


def kill_expiry_at(step, trial):
    """A day's raw data expires, and an older day's rows, while events arrive for that day and for the next."""
    publisher, neighbour = trial.publish(), Neighbour(trial.rig)
    neighbour.start("up").finish()
    neighbour.start("load", neighbour.file(["a", "b"]), neighbour.file(["old"], "1990-01-01")).finish()
    consumer = neighbour.start("consume")

    def send(ids, day=DAY):
        neighbour.start("publish", neighbour.file(ids, day)).finish()
        wait_for("the neighbour's events", lambda: ids[-1] in neighbour.ids())

    send(["a", "c"])
    neighbour.start("replay", "--date", DAY).finish()
    neighbour.write_spec("retention: {archive: 1s, tables: 30y}")
    time.sleep(1)
    trial.rig.set_trap(step)
    tidy = neighbour.start("tidy", patches=[trap_expiry])
    send(["next"], "2024-02-29")
    tidy.finish(-signal.SIGKILL)
    assert set(neighbour.ids()) - {"old"} == {"a", "b", "c", "next"}
    tidy = neighbour.start("tidy")
    send(["b", "d"])
    tidy.finish()
    consumer.drain()
    time.sleep(1)
    neighbour.start("replay", "--pending").finish()
    assert neighbour.ids() == ["a", "b", "c", "d", "next"]
    found = neighbour.audit()
    assert (found["sealed"], found["raw"], found["kept"]) == (True, 6, 4), found
    assert not [*neighbour.archive.glob("**/dt=*/*.parquet"), *neighbour.archive.glob("files/*/*")]
    return publisher


def kill_up_at(step, trial):
    """A pipeline whose first `up` was killed works after the second."""
    publisher, neighbour = trial.publish(), Neighbour(trial.rig)
    trial.rig.set_trap(step)
    neighbour.start("up", patches=[trap_up]).finish(-signal.SIGKILL)
    neighbour.start("up").finish()
    neighbour.start("publish", neighbour.file(["a", "b"])).finish()
    neighbour.start("consume", "--until-idle").finish()
    assert neighbour.ids() == ["a", "b"]
    neighbour.audit()
    return publisher


def kill_up_and_services(trial):
    """Both die while the services are reading what an earlier kill left."""
    publisher = under_way(trial)
    trial.rig.kill_services()
    up = trial.rig.start("up", proxied=False)
    starting = wait_for("the services to take their lock", lambda: lock_holder(trial.rig.home))
    time.sleep(trial.random.uniform(0, 0.2))
    up.kill()
    os.kill(starting, signal.SIGKILL)
    wait_for("the services to die", lambda: lock_holder(trial.rig.home) is None)
    trial.rig.up()
    return publisher


def start_replay(trial):
    days = [day for day in trial.model.days if any(Path(trial.rig.target.archive_root).glob(f"**/dt={day}/*"))]
    return trial.rig.start("replay", "--date", trial.random.choice(days), patches=[trap_replay])


def assert_nothing_doubled(trial):
    for table in "sales", "sales_daily":
        doubled = trial.rig.query(f"SELECT id FROM {table} GROUP BY id HAVING COUNT(*) > 1 LIMIT 3")
        assert not doubled, f"{table} shows events twice: {doubled}"


def replay_meanwhile(trial):
    replay, publisher = start_replay(trial), trial.publish()
    replay.finish()
    assert_nothing_doubled(trial)
    return publisher


def kill_replay(trial):
    replay, publisher = start_replay(trial), trial.publish()
    time.sleep(trial.random.uniform(0.5, 3))
    replay.kill()
    assert_nothing_doubled(trial)
    return publisher


def kill_replay_at(step, trial):
    trial.rig.set_trap(step)
    replay, publisher = start_replay(trial), trial.publish()
    replay.finish(-signal.SIGKILL)
    assert_nothing_doubled(trial)
    return publisher


def kill_services_in_replay(step, trial):
    sprung = trial.rig.set_trap(step, trial.rig.services_pid)
    replay, publisher = start_replay(trial), trial.publish()
    trial.wait_for(step, sprung)
    trial.rig.kill_services()
    trial.rig.up()
    replay.finish(0, 1)
    assert_nothing_doubled(trial)
    return publisher


def fail_in_reply(call):
    return error_reply(Code.INTERNAL)


def deny_table(call):
    raise Abort(Code.PERMISSION_DENIED)


STREAM_FAULTS = [
    Fault("start or stop a second consumer", change_consumers),
    Fault("kill the consumer", kill_consumer),
    *(Fault(f"kill the consumer {step}", partial(kill_consumer_at, step)) for step in STREAM_STEPS),
    Fault("kill the services", kill_services),
    *(Fault(f"kill the services {step}", partial(kill_services_at, step)) for step in STREAM_STEPS),
    Fault("kill the publisher", kill_publisher),
    Fault("lose a publish's reply", partial(upset_calls, is_event, lose_reply, most=1)),
    Fault("fail appends", partial(upset_calls, is_append, fail)),
    Fault("fail appends inside their replies", partial(upset_calls, is_append, fail_in_reply)),
    Fault("deny the table", partial(upset_calls, is_append, deny_table)),
    Fault("lose appends' replies", partial(upset_calls, is_append, lose_reply)),
    Fault("stall an append", stall_append),
    Fault("fail acknowledgements", partial(upset_calls, is_acknowledgement, fail)),
    Fault("cut off the broker", cut_off_broker),
    Fault("cut off the dead-letter topic", partial(upset_calls, lambda call: call.is_dead_letter(), fail)),
    Fault("block the archive", block_archive),
    Fault("kill a redrive, and repeat it", kill_redrive),
    Fault("fill the disk under the archive", fill_the_disk),
    *(Fault(f"kill tidy {step}", partial(kill_tidy_at, step)) for step in TIDY_STEPS),
    *(Fault(f"kill load --replace {step}", partial(kill_replacement_at, step)) for step in LOAD_STEPS),
    *(
        Fault(f"kill a load of equal lines {step}", partial(kill_load_of_equal_lines_at, step))
        for step in LOAD_STEPS
        if "request" not in step
    ),
    *(Fault(f"kill erase {step}", partial(kill_erasure_at, step)) for step in ERASE_STEPS),
    *(Fault(f"kill an expiring tidy {step}", partial(kill_expiry_at, step)) for step in EXPIRY_STEPS),
    *(Fault(f"kill up {step}", partial(kill_up_at, step)) for step in UP_STEPS),
    Fault("kill up and the services as they start", kill_up_and_services),
]
REPLAY_FAULTS = [
    Fault("replay while the stream runs", replay_meanwhile),
    Fault("kill a replay", kill_replay),
    *(Fault(f"kill a replay {step}", partial(kill_replay_at, step)) for step in REPLAY_STEPS),
    *(Fault(f"kill the services {step}", partial(kill_services_in_replay, step)) for step in REPLAY_STEPS),
    *(Fault(f"kill erase {step}", partial(kill_erasure_at, step)) for step in AMENDING_STEPS),
]
BY_NAME = {fault.name: fault for fault in STREAM_FAULTS + REPLAY_FAULTS}
