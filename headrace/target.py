"""Where a pipeline's services are, and their names. `headrace.clients` makes their clients."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from headrace.endpoints import Endpoints
from headrace.errors import UsageError
from headrace.spec import Gcp, Spec

LOCAL_PROJECT = "headrace-local"
PATIENCE_SECONDS = 60.0


@dataclass(frozen=True)
class Target:
    """A target holds only names, so that a Beam step can carry it to any worker."""

    name: str
    project: str
    dataset: str
    topic: str
    #: A folder or a gs:// prefix, holding this pipeline's archive alone.
    archive_root: str
    #: The local services' folder; None on Google Cloud.
    home: Path | None = None
    #: BigQuery's location and customer-managed key.
    location: str | None = None
    kms_key: str | None = None
    #: How long a failing call is retried; backoff.FOREVER in the streaming job.
    patience_seconds: float = PATIENCE_SECONDS
    #: The spec's environment, if one was chosen.
    environment: str | None = None
    #: Locally, the dataset's name on Google Cloud, with and without its project. SQL may use these here too.
    dataset_aliases: tuple[str, ...] = ()

    @classmethod
    def of(cls, spec: Spec, kind: str = "local") -> Target:
        if kind == "local":
            home = local_home(spec.folder)
            topic = f"projects/{LOCAL_PROJECT}/topics/{(spec.topic or spec.name).rpartition('/')[2]}"
            dataset = (spec.gcp and spec.gcp.dataset) or spec.name
            return cls(
                name=spec.name,
                project=LOCAL_PROJECT,
                dataset="main",
                topic=topic,
                archive_root=str(home / "archive" / spec.name),
                home=home,
                environment=spec.environment,
                dataset_aliases=(dataset, f"{spec.gcp.project if spec.gcp else LOCAL_PROJECT}.{dataset}"),
            )
        if kind != "gcp":
            raise UsageError(f"The target is local or gcp; got {kind!r}.")
        gcp = gcp_settings(spec)
        topic = spec.topic or gcp.topic or spec.name
        return cls(
            name=spec.name,
            project=gcp.project,
            dataset=gcp.dataset or spec.name,
            topic=topic if "/" in topic else f"projects/{gcp.project}/topics/{topic}",
            archive_root=f"gs://{gcp.bucket}/archive/{spec.name}",
            location=gcp.location or gcp.region,
            kms_key=gcp.kms_key,
            environment=spec.environment,
        )

    @property
    def is_local(self) -> bool:
        return self.home is not None

    @property
    def site(self) -> Path:
        """The folder of the local services. Ask only a local target."""
        assert self.home is not None
        return self.home

    @property
    def dataset_names(self) -> frozenset[str]:
        """The ways in which SQL can name the pipeline's dataset before a table, in lower case."""
        # The local warehouse's file is called `warehouse`, and DuckDB takes that as the project.
        projects = (self.project, "warehouse") if self.is_local else (self.project,)
        names = (self.dataset, *(f"{each}.{self.dataset}" for each in projects), *self.dataset_aliases)
        return frozenset(name.lower() for name in names)

    def command(self, words: str) -> str:
        """A command for this target as a user would type it, for the next step of an error."""
        environment = f" --env {shlex.quote(self.environment)}" if self.environment else ""
        return f"headrace {words}{'' if self.is_local else ' --target gcp'}{environment}"

    @property
    def subscription(self) -> str:
        return f"projects/{self.project}/subscriptions/{self.name}-consumer"

    @property
    def dead_letter_topic(self) -> str:
        return f"projects/{self.project}/topics/{self.name}-dead-letter"

    @property
    def dead_letter_subscription(self) -> str:
        return f"projects/{self.project}/subscriptions/{self.name}-dead-letter"

    def grpc_address(self) -> str | None:
        """The local services' gRPC address, read afresh; None on Google Cloud."""
        return f"127.0.0.1:{Endpoints.read(self.site).grpc_port}" if self.is_local else None

    def broker_address(self) -> str | None:
        """A broker that takes no credentials; None for Pub/Sub itself."""
        return os.environ.get("PUBSUB_EMULATOR_HOST") or self.grpc_address()


def local_home(spec_folder: Path) -> Path:
    return Path(os.environ.get("HEADRACE_HOME") or spec_folder / ".headrace").resolve()


def gcp_settings(spec: Spec) -> Gcp:
    if spec.gcp is None:
        choose = f" Or choose an environment with --env: {', '.join(spec.environments)}." if spec.environments else ""
        raise UsageError(
            f"--target gcp needs a `gcp` section in the spec, with `project`, `region` and `bucket`.{choose}"
        )
    return spec.gcp
