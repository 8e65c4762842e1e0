"""Where a pipeline's services are, and their names. `headrace.services.clients` makes their clients."""

from __future__ import annotations

import hashlib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from headrace.errors import UsageError
from headrace.services.endpoints import ENVIRONMENTS, Endpoints, last_ports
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
            home, project = local_home(spec.folder, spec.environment), LOCAL_PROJECT
            if spec.environment and _other_broker(local_home(spec.folder)):  # The environments share that broker.
                project += f"-{quote(spec.environment, safe='')}"
            topic = f"projects/{project}/topics/{(spec.topic or spec.name).rpartition('/')[2]}"
            dataset = (spec.gcp and spec.gcp.dataset) or spec.name
            return cls(
                name=spec.name,
                project=project,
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
    def local_root(self) -> Path:
        """`.headrace/` or HEADRACE_HOME, which is the site itself unless an environment was chosen."""
        return self.site.parents[1] if self.environment else self.site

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

    @property
    def stream_job(self) -> str:
        """Dataflow's names have no capitals, so a digest keeps `Orders` from updating the job of `orders`."""
        digest = "" if self.name.islower() else f"-{hashlib.sha256(self.name.encode()).hexdigest()[:6]}"
        return f"{self.name.lower().replace('_', '-')}{digest}-consume"

    def grpc_address(self) -> str | None:
        """The local services' gRPC address, read afresh; None on Google Cloud."""
        return f"127.0.0.1:{Endpoints.read(self.site).grpc_port}" if self.is_local else None

    def broker_address(self) -> str | None:
        """A broker that takes no credentials; None for Pub/Sub itself."""
        return _other_broker(self.local_root if self.is_local else None) or self.grpc_address()


def local_home(spec_folder: Path, environment: str | None = None) -> Path:
    """Each environment is a site of its own, with its own services, warehouse and archive."""
    root = Path(os.environ.get("HEADRACE_HOME") or spec_folder / ".headrace").resolve()
    # Whatever the name holds, it gives one folder.
    return root / ENVIRONMENTS / quote(environment, safe="").replace(".", "%2E") if environment else root


def _other_broker(root: Path | None) -> str | None:
    """What PUBSUB_EMULATOR_HOST names, unless `headrace env` has set it for one of this folder's environments.

    In a shell that has been set up for production, a command for staging would otherwise take production's messages.
    """
    named = os.environ.get("PUBSUB_EMULATOR_HOST")
    sites = [root, *root.glob(f"{ENVIRONMENTS}/*")] if named and root else []
    return None if any(named == f"127.0.0.1:{last_ports(site)[0]}" for site in sites) else named


def gcp_settings(spec: Spec) -> Gcp:
    if spec.gcp is None:
        choose = f" Or choose an environment with --env: {', '.join(spec.environments)}." if spec.environments else ""
        raise UsageError(
            f"--target gcp needs a `gcp` section in the spec, with `project`, `region` and `bucket`.{choose}"
        )
    return spec.gcp
