"""Asking Google's services whether the caller may do what a command needs, before it changes anything.

A service that cannot answer is passed over: the command's own requests will then say what is wrong.
"""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from google.api_core.exceptions import Forbidden, NotFound
from google.cloud import bigquery

from headrace.errors import ServiceError
from headrace.services import clients
from headrace.services.rest import Service, explanation
from headrace.services.storage.bucket import STORAGE, storage_client
from headrace.services.warehouse.bigquery_jobs import BIGQUERY, ONCE, bigquery_client
from headrace.spec import Spec
from headrace.target import Target, gcp_settings

T = TypeVar("T")
log = logging.getLogger(__name__)

# The stand-ins for BigQuery and Dataflow answer for these too, so that no run is partly on stand-ins and partly real.
PROJECTS = Service("Resource Manager", "cloudresourcemanager.googleapis.com", "a role", BIGQUERY.emulator_variable)
ACCOUNTS = Service("IAM", "iam.googleapis.com", "a role", "DATAFLOW_EMULATOR_HOST")

_DATAFLOW = ("dataflow.jobs.create", "dataflow.jobs.get", "dataflow.jobs.list", "dataflow.messages.list")
_TABLES = ("bigquery.tables.get", "bigquery.tables.getData", "bigquery.tables.update", "bigquery.tables.updateData")
_OBJECTS = ("storage.objects.list", "storage.objects.get", "storage.objects.create")
#: The role to suggest for each permission.
ROLES = {
    **dict.fromkeys(_DATAFLOW, "dataflow.developer"),
    **dict.fromkeys((*_TABLES, "bigquery.tables.create"), "bigquery.dataEditor"),
    **dict.fromkeys(_OBJECTS, "storage.objectUser"),
    "bigquery.datasets.create": "bigquery.user",
    "bigquery.jobs.create": "bigquery.jobUser",
    "iam.serviceAccounts.actAs": "iam.serviceAccountUser",
    "pubsub.subscriptions.consume": "pubsub.subscriber",
    "pubsub.subscriptions.create": "pubsub.editor",
    "pubsub.subscriptions.get": "pubsub.viewer",
    "pubsub.topics.attachSubscription": "pubsub.subscriber",
    "pubsub.topics.create": "pubsub.editor",
    "pubsub.topics.get": "pubsub.viewer",
    "storage.buckets.create": "storage.admin",
}


@dataclass(frozen=True)
class Lack:
    permission: str
    #: gcloud's group of commands for the resource, such as `pubsub topics`. A dataset has none.
    group: str | None
    resource: str

    def grant(self, member: str) -> str:
        role = f"roles/{ROLES[self.permission]}"
        if self.group is None:
            sql = f'GRANT `{role}` ON SCHEMA `{self.resource}` TO "{member}"'
            return shlex.join(["bq", "query", "--nouse_legacy_sql", sql])
        binding = ["add-iam-policy-binding", self.resource, f"--member={member}", f"--role={role}"]
        return shlex.join(["gcloud", *self.group.split(), *binding])


def require_for_up(spec: Spec, target: Target) -> None:
    questions = _Questions(spec, target)
    questions.require([questions.bucket, questions.dataset, questions.topics])


def require_for_deploy(spec: Spec, target: Target, workers_account: str | None) -> None:
    questions = _Questions(spec, target)
    questions.require([questions.bucket, questions.dataset, partial(questions.dataflow, workers_account)])


def require_for_seek(spec: Spec, target: Target) -> None:
    questions = _Questions(spec, target)
    questions.require([questions.seek])


def member() -> str:
    """The caller as IAM names it. A person's credentials do not hold their address."""
    email = getattr(BIGQUERY.client_arguments()["credentials"], "service_account_email", "")
    return f"serviceAccount:{email}" if "@" in email else "user:YOUR_EMAIL"


class _Questions:
    """Each public method but `require` gives what the caller lacks for one part of the work."""

    def __init__(self, spec: Spec, target: Target) -> None:
        self._gcp, self._target, self._shares_topic = gcp_settings(spec), target, bool(spec.topic)

    def require(self, questions: Iterable[Callable[[], Iterator[Lack]]]) -> None:
        caller = member()
        grants: dict[str, list[str]] = {}
        for question in questions:
            try:
                for lack in question():
                    grants.setdefault(lack.grant(caller), []).append(lack.permission)
            except ServiceError as error:
                log.warning("Some permissions could not be checked. %s", error)
        if grants:
            lines = (f"  # {', '.join(dict.fromkeys(lacking))}\n  {line}" for line, lacking in grants.items())
            heading = "This account lacks permissions, so nothing was changed. An administrator can grant them:"
            raise ServiceError("\n".join([heading, *lines]))

    def bucket(self) -> Iterator[Lack]:
        bucket = storage_client(self._gcp.project).bucket(self._gcp.bucket)
        held = _ask(STORAGE, lambda: bucket.test_iam_permissions(list(_OBJECTS), **ONCE))
        if held is None:
            yield from self._on_project("storage.buckets.create")
            return
        lacks = [Lack(each, "storage buckets", f"gs://{bucket.name}") for each in _OBJECTS if each not in held]
        if "storage.objects.list" not in held:
            yield from lacks
        elif lacks:  # A grant that is limited to some folders does not show in the answer.
            log.warning(
                "Unless it has a grant on this pipeline's folders, this account cannot use the bucket: %s",
                lacks[0].grant(member()),
            )

    def dataset(self) -> Iterator[Lack]:
        """BigQuery answers for a table, but not for a dataset. So until there are tables, it is asked to plan one."""
        target = self._target
        client, dataset = bigquery_client(target.project, target.location), f"{target.project}.{target.dataset}"
        lock = bigquery.DatasetReference(target.project, target.dataset).table(f"{target.name}_lock")

        def lacking() -> list[str]:
            try:
                client.get_table(lock, **ONCE)
                held = client.test_iam_permissions(lock, _TABLES, **ONCE).get("permissions", [])
                return [each for each in _TABLES if each not in held]
            except NotFound as error:
                if "Not found: Dataset" in explanation(error):
                    raise
            create = f"CREATE TABLE IF NOT EXISTS `{lock}` (commits INT64)"
            client.query(create, bigquery.QueryJobConfig(dry_run=True), job_retry=None, **ONCE)
            return []

        def lacking_or_refused() -> list[str]:
            try:
                return lacking()
            except Forbidden as error:
                if not (named := [each for each in ROLES if each in explanation(error).split()]):
                    raise
                return [each for each in named if each.startswith("bigquery.tables.")]

        found = _ask(BIGQUERY, lacking_or_refused)
        yield from (Lack(each, None, dataset) for each in found or [])
        yield from self._on_project("bigquery.jobs.create", *(["bigquery.datasets.create"] if found is None else []))

    def topics(self) -> Iterator[Lack]:
        target, pubsub = self._target, clients.pubsub(self._target)
        pairs = (target.subscription, target.topic), (target.dead_letter_subscription, target.dead_letter_topic)
        exists = {name: pubsub.exists(name) for pair in pairs for name in pair}
        # A topic that the spec names may be another team's, which this account can subscribe to but not see.
        if self._gcp.topic or (self._shares_topic and exists[target.topic] is None):
            exists[target.topic] = True
        for subscription, topic in pairs:
            if exists[topic] and exists[subscription] is False:
                yield from self._on_pubsub(topic, "pubsub.topics.attachSubscription")
        states = {(name.split("/")[2], state) for name, state in exists.items()}
        yield from (Lack(f"pubsub.{kind}.get", "projects", target.project) for kind, state in states if state is None)
        yield from self._on_project(*(f"pubsub.{kind}.create" for kind, state in states if state is False))

    def dataflow(self, account: str | None) -> Iterator[Lack]:
        if account:
            path = f"/v1/projects/-/serviceAccounts/{account}"
            for each in _lacking(ACCOUNTS, path, ["iam.serviceAccounts.actAs"]):
                yield Lack(each, "iam service-accounts", account)
        yield from self._on_project(*_DATAFLOW)

    def seek(self) -> Iterator[Lack]:
        return self._on_pubsub(self._target.subscription, "pubsub.subscriptions.consume")

    def _on_pubsub(self, name: str, permission: str) -> Iterator[Lack]:
        if clients.pubsub(self._target).denies(name, permission):
            yield Lack(permission, f"pubsub {name.split('/')[2]}", name)

    def _on_project(self, *permissions: str) -> Iterator[Lack]:
        project = self._target.project
        for each in _lacking(PROJECTS, f"/v1/projects/{project}", sorted(permissions)) if permissions else []:
            yield Lack(each, "projects", project)


def _lacking(service: Service, path: str, permissions: list[str]) -> list[str]:
    question = {"permissions": permissions}
    reply = _ask(service, lambda: service.request("POST", f"{path}:testIamPermissions", json=question))
    return [] if reply is None else [each for each in permissions if each not in reply.get("permissions", [])]


def _ask(service: Service, question: Callable[[], T]) -> T | None:
    """The answer, or None if there is no such resource. The question is not repeated."""

    def attempt() -> T | None:
        try:
            return question()
        except NotFound:
            return None

    return service.once(f"ask {service.name} what this account may do", attempt)
