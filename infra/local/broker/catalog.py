"""Which topics and subscriptions exist.

`catalog.json` decides: their files are made before it names them and removed after it stops, so a crash can only
leave files that nothing names, which the next start removes. Files go by random keys, as a name can be used again.
"""

import json
import secrets
import threading
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict, ParseDict
from google.pubsub_v1 import types

from headrace.channels import Code
from headrace.infra.local.broker.journal import damaged, replace_file
from headrace.infra.local.broker.ledger import Ledger
from headrace.infra.local.broker.log import Log
from headrace.infra.local.broker.rules import Refusal, check_name
from headrace.infra.local.broker.topics import Subscription, Topic

VERSION = 1
#: As in Pub/Sub, the subscriptions of a deleted topic keep their messages, and give this as their topic.
DELETED_TOPIC = "_deleted-topic_"

T = TypeVar("T", Topic, Subscription)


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
            raise damaged(self._path)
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
                created = Subscription(config, topic, Ledger(self._ledger_path(key), topic.log.start))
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

    def close(self) -> None:
        with self._lock:
            for topic in self.topics():
                topic.close()

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
        except ValueError:
            raise damaged(self._path) from None
        if stored.get("version") != VERSION:
            raise damaged(self._path)
        for key, config in stored["topics"].items():
            self._topics[key] = Topic(ParseDict(config, types.Topic.pb()()), Log(self._folder, key))
        for key, entry in stored["subscriptions"].items():
            topic, config = self._topics[entry["topic"]], ParseDict(entry["config"], types.Subscription.pb()())
            self._subscriptions[key] = Subscription(config, topic, Ledger(self._ledger_path(key), topic.log.start))
            topic.subscriptions.append(self._subscriptions[key])
        for topic in self.topics():
            topic.free()

    def _commit(self, topics: dict[str, Topic], subscriptions: dict[str, Subscription]) -> None:
        """Both dictionaries are replaced and never changed, so that looking something up takes no lock."""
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
        for path in [*self._folder.glob("*.log"), *self._folder.glob("*.acks")]:
            if path.name.partition(".")[0] not in named:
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
