"""Beam's options for a job on Dataflow: the spec's settings, then gcp.options, then the command line."""

import logging
import sys
from collections.abc import Sequence

from apache_beam.options.pipeline_options import PipelineOptions

from headrace.errors import UsageError
from headrace.services.beam_internals.flags import FlagParser
from headrace.spec import Gcp, Spec
from headrace.target import Target, gcp_settings

log = logging.getLogger(__name__)

#: The version of Python in the Dockerfile.
IMAGE_PYTHON = "3.11"

#: Dataflow stops a batch job after this long, even if the command that waited for it was killed and cannot cancel it.
BATCH_SECONDS = 6 * 3600

# Dataflow's service options. Each is left out if one of the user's options holds the text before it.
_BATCH_SERVICE_OPTIONS = {"max_workflow_runtime_": f"max_workflow_runtime_walltime_seconds={BATCH_SECONDS}"}
_STREAM_SERVICE_OPTIONS = {
    # Every step may be repeated and the view removes copies, so Dataflow need not be paid to remove them as well.
    "streaming_mode_": "streaming_mode_at_least_once",
    # Otherwise Streaming Engine is billed for each byte that passes through it, which costs many times as much.
    "resource_based_billing": "enable_streaming_engine_resource_based_billing",
}

#: These options would start a second reader of the subscription, or something other than the job that was asked for.
_RESERVED = {
    "runner": "it is always Dataflow",
    "project": "set gcp.project",
    "region": "set gcp.region",
    "job_name": "the job is found by its name, which comes from the spec's",
    "streaming": "the command decides",
    "update": "deploy updates a running job by itself",
    "dry_run": "use deploy --dry-run",
    "template_location": "no template is made",
    "impersonate_service_account": "use `gcloud auth application-default login --impersonate-service-account`",
}


def dataflow_options(
    spec: Spec, target: Target, job_name: str, streaming: bool, extra: Sequence[str] = ()
) -> PipelineOptions:
    gcp = gcp_settings(spec)
    parser = FlagParser()
    given = [*parser.flags(gcp.options), *extra]
    for name in (flag[2:].partition("=")[0] for flag in given if flag.startswith("--")):
        if name in _RESERVED:
            raise UsageError(f"The Beam option {name} cannot be set: {_RESERVED[name]}.")
    parser.check(given)
    settings = {"runner": "DataflowRunner", "project": target.project, "job_name": job_name, **_settings(gcp)}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    # The image holds all the code, so nothing is staged from this machine.
    flags += ["--sdk_location=container", "--no_save_main_session"]
    flags += ["--experiments=disable_logging_submission_environment", f"--labels=headrace={spec.name.lower()[:63]}"]
    flags += ["--streaming", "--enable_streaming_engine"] if streaming else []
    for setting, default in (_STREAM_SERVICE_OPTIONS if streaming else _BATCH_SERVICE_OPTIONS).items():
        if not any(setting in flag for flag in given):
            flags.append(f"--dataflow_service_options={default}")
    flags += [] if gcp.public_ips else ["--no_use_public_ips"]
    chosen = parser.parse_known_args([*flags, *given])[0]
    if not chosen.sdk_container_image:
        image = f"{gcp.region}-docker.pkg.dev/{gcp.project.replace(':', '/')}/REPOSITORY/headrace:TAG"
        raise UsageError(
            "Dataflow's workers need an image that holds Headrace. Build one from the Dockerfile in Headrace's source "
            f"(docker build --platform linux/amd64 -t {image} . && docker push {image}), "
            "and name it in the spec as gcp.image."
        )
    _warn_about_workers(chosen.service_account_email)
    return PipelineOptions([*flags, *given])


def _warn_about_workers(account: str | None) -> None:
    """Warn of two mistakes that make all of a job's work fail while Dataflow still shows it as running."""
    if not account:
        log.warning(
            "gcp.service_account is not set, so the workers use the project's default account, to which Terraform "
            "grants nothing. Set it to: terraform -chdir=infra/terraform output -raw worker_account"
        )
    python = "{}.{}".format(*sys.version_info)
    if python != IMAGE_PYTHON:
        log.warning(
            "Workers refuse a job that another Python built: this is %s, and Headrace's Dockerfile has %s. "
            "Unless you changed the image, install Headrace under Python %s and run this again.",
            python,
            IMAGE_PYTHON,
            IMAGE_PYTHON,
        )


def _settings(gcp: Gcp) -> dict[str, str | int | None]:
    subnetwork = gcp.subnetwork
    if subnetwork and "/" not in subnetwork:
        subnetwork = f"regions/{gcp.region}/subnetworks/{subnetwork}"
    elif subnetwork and subnetwork.startswith("projects/"):
        subnetwork = f"https://www.googleapis.com/compute/v1/{subnetwork}"
    return {
        "region": gcp.region,
        "temp_location": f"gs://{gcp.bucket}/dataflow/temp",
        "staging_location": f"gs://{gcp.bucket}/dataflow/staging",
        "sdk_container_image": gcp.image,
        "num_workers": gcp.workers,
        "max_num_workers": gcp.max_workers,
        "machine_type": gcp.machine_type,
        "disk_size_gb": gcp.disk_gb,
        "network": gcp.network,
        "subnetwork": subnetwork,
        "service_account_email": gcp.service_account,
        "dataflow_kms_key": gcp.kms_key,
    }
