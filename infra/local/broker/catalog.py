"""Which topics and subscriptions exist.

`catalog.json` is the authority. A topic's or subscription's files are made before it is listed there, and removed after
it is taken off, so a crash can only leave files that nothing lists, which the next start removes. The files are named
by random keys, because the name of a deleted topic or subscription can be used again.
"""

import json
import logging
import secrets
import threading
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.pubsub_v1 import types

from headrace.errors import ServiceError
from headrace.infra.local.broker.journal import replace_file
from headrace.infra.local.broker.ledger import Ledger
from headrace.infra.local.broker.log import Log
from headrace.infra.local.broker.rules import Refusal, check_name
from headrace.infra.local.broker.topics import Subscription, Topic
from headrace.services.channels import Code

VERSION = 1
#: As in Pub/Sub, the subscriptions of a deleted topic keep their messages, and give this as their topic.
DELETED_TOPIC = "_deleted-topic_"
LOST_MESSAGES = (
    "The local broker's log of %s was damaged or cut short (%s). Any message in the lost part that was not yet "
    "consumed is gone: publish it again. All others are delivered as usual. A damaged file is kept as *.damaged."
)
LOST_ACKNOWLEDGEMENTS = (
    "The local broker's record of what %s has acknowledged was damaged or cut short (%s). Nothing is lost: some "
    "messages may be delivered again, and each counts once."
)

T = TypeVar("T", Topic, Subscription)
log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._path = folder / "catalog.json"
        self._lock = threading.RLock()
        self._topics: dict[str, Topic] = {}
        self._subscriptions: dict[str, Subscription] = {}
        if self._path.exists():
            self._load()
        elif any(folder.glob("*.log")):
            raise self._unreadable()
        for draft in folder.glob("*.new"):
            draft.unlink()
        self._commit(self._topics, self._subscriptions)

    def topics(self) -> list[Topic]:
        return list(self._topics.values())

    def subscriptions(self) -> list[Subscription]:
        return list(self._subscriptions.values())

    def topic(self, name: str) -> Topic:
        return _find(self._topics, name, "topics")[1]

    def subscription(self, name: str) -> Subscription:
        return _find(self._subscriptions, name, "subscriptions")[1]

    def create_topic(self, config: Any) -> None:
        with self._lock:
            key = _new_key(self._topics, config.name, "topics")
            self._commit({**self._topics, key: Topic(config, Log.create(self._folder, key))}, self._subscriptions)

    def create_subscription(self, config: Any) -> None:
        with self._lock:
            key = _new_key(self._subscriptions, config.name, "subscriptions")
            topic = self.topic(config.topic)
            with topic.changing():
                Ledger.create(self._ledger_path(key), topic.log.end)
                created = Subscription(config, topic, Ledger(self._ledger_path(key)))
                self._commit(self._topics, {**self._subscriptions, key: created})
                topic.subscriptions.append(created)

    def delete_topic(self, name: str) -> None:
        with self._lock:
            topic = self.topic(name)
            topic.config.name = DELETED_TOPIC
            for subscription in topic.subscriptions:
                subscription.config.topic = DELETED_TOPIC
            self._commit(self._topics, self._subscriptions)

    def delete_subscription(self, name: str) -> None:
        with self._lock:
            key, deleted = _find(self._subscriptions, name, "subscriptions")
            with deleted.topic.changing():
                self._commit(self._topics, {other: kept for other, kept in self._subscriptions.items() if other != key})
                deleted.topic.subscriptions.remove(deleted)
                deleted.ledger.close()
                if not deleted.topic.closed:
                    deleted.topic.free()

    def rewrite_files(self) -> None:
        """Leave on disk only the messages that a subscription awaits. A damaged file's intact ones are in its log."""
        try:
            with self._lock:
                for topic in self.topics():
                    topic.rewrite()
                for damaged in self._folder.glob("*.damaged"):
                    damaged.unlink()
        except OSError as error:
            raise ServiceError(f"Deleted messages are still in {self._folder}: {error.strerror}.") from error

    def close(self) -> None:
        with self._lock:
            for topic in self.topics():
                topic.close(tidily=True)

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != VERSION:
                raise self._unreadable()
            topics = {key: ParseDict(config, types.Topic.pb()()) for key, config in stored["topics"].items()}
            subscriptions: dict[str, dict[str, Any]] = {key: {} for key in topics}
            for key, entry in stored["subscriptions"].items():
                subscriptions[entry["topic"]][key] = ParseDict(entry["config"], types.Subscription.pb()())
        except (ValueError, LookupError, TypeError, AttributeError, ParseError):
            raise self._unreadable() from None
        for key, config in topics.items():
            self._load_topic(key, config, subscriptions[key])

    def _load_topic(self, key: str, config: Any, subscriptions: dict[str, Any]) -> None:
        """Open a topic and its subscriptions, carrying on with whatever is intact and warning of the rest."""
        ledgers = {each: Ledger(self._ledger_path(each)) for each in subscriptions}
        reached = max((ledger.reached for ledger in ledgers.values()), default=0)
        topic = self._topics[key] = Topic(config, Log(self._folder, key, reached))
        lost = topic.log.damaged
        for each, ledger in ledgers.items():
            self._subscriptions[each] = Subscription(subscriptions[each], topic, ledger)
            topic.subscriptions.append(self._subscriptions[each])
            if ledger.damaged:
                log.warning(LOST_ACKNOWLEDGEMENTS, subscriptions[each].name, self._ledger_path(each))
            # A gap has nothing to deliver. If an intact ledger still waits for part of one, those messages are lost.
            if awaited := ledger.unacknowledged(topic.log.gaps):
                ledger.acknowledge(awaited)
                lost |= not ledger.damaged
        if lost:
            log.warning(LOST_MESSAGES, config.name, self._folder / f"{key}.*.log")
        topic.free()

    def _unreadable(self) -> ServiceError:
        return ServiceError(
            f"The local broker cannot read {self._path}: it is missing, damaged, or from another version of Headrace. "
            f"To go on without the messages not yet consumed, move {self._folder} aside and run `headrace up`."
        )

    def _commit(self, topics: dict[str, Topic], subscriptions: dict[str, Subscription]) -> None:
        """Store the new state. The two dictionaries are replaced, never changed, so that a look-up needs no lock."""
        read = {subscription.topic for subscription in subscriptions.values()}
        keys = {topic: key for key, topic in topics.items() if topic.config.name != DELETED_TOPIC or topic in read}
        stored = {
            "version": VERSION,
            "topics": {key: MessageToDict(topic.config) for topic, key in keys.items()},
            "subscriptions": {
                key: {"topic": keys[each.topic], "config": MessageToDict(each.config)}
                for key, each in subscriptions.items()
            },
        }
        replace_file(self._path, json.dumps(stored, indent=1).encode())
        self._topics, self._subscriptions = {key: topic for topic, key in keys.items()}, subscriptions
        for topic in topics.values() - keys.keys():
            topic.close()
        named = {*self._topics, *subscriptions}
        for path in list(self._folder.iterdir()):
            if path.suffix in (".log", ".acks", ".mark") and path.name.partition(".")[0] not in named:
                path.unlink()

    def _ledger_path(self, key: str) -> Path:
        return self._folder / f"{key}.acks"


def _find(existing: dict[str, T], name: str, kind: str) -> tuple[str, T]:
    check_name(name, kind)
    for key, each in existing.items():
        if each.config.name == name:
            return key, each
    raise Refusal(Code.NOT_FOUND, f"{name} does not exist.")


def _new_key(existing: dict[str, T], name: str, kind: str) -> str:
    check_name(name, kind)
    if any(each.config.name == name for each in existing.values()):
        raise Refusal(Code.ALREADY_EXISTS, f"{name} already exists.")
    return secrets.token_hex(8)
