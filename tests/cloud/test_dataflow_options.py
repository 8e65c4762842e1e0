"""From the spec and the command line to the request that Dataflow receives."""

import sys

import pytest

from headrace.errors import UsageError
from headrace.services.dataflow.jobs import Dataflow, describe
from headrace.services.dataflow.options import dataflow_options
from tests.cloud.conftest import IMAGE, KEY
from tests.support.dataflow import tiny_graph


@pytest.fixture
def submit(dataflow, cloud_spec):
    def run(*flags, **gcp):
        Dataflow(dataflow_options(*cloud_spec(**gcp), "orders-consume", True, flags), 2).submit(tiny_graph)
        return dataflow.submitted[-1]

    return run


def test_the_specs_settings_reach_dataflow(submit, dataflow):
    job = submit(
        workers=2,
        max_workers=9,
        machine_type="n2-standard-4",
        disk_gb=40,
        network="private",
        subnetwork="workers",
        public_ips=False,
        service_account="workers@shop-project.iam.gserviceaccount.com",
        kms_key=KEY,
    )
    assert dataflow.received("POST /v1b3/projects/shop-project/locations/europe-west1/jobs")
    environment = job.environment
    (pool,) = environment.worker_pools
    assert (pool.num_workers, pool.autoscaling_settings.max_num_workers) == (2, 9)
    assert (pool.machine_type, pool.disk_size_gb) == ("n2-standard-4", 40)
    assert (pool.network, pool.subnetwork) == ("private", "regions/europe-west1/subnetworks/workers")
    assert pool.ip_configuration.name == "WORKER_IP_PRIVATE"
    assert [image.container_image for image in pool.sdk_harness_container_images] == [IMAGE]
    assert environment.service_account_email == "workers@shop-project.iam.gserviceaccount.com"
    assert environment.service_kms_key_name == KEY
    assert environment.temp_storage_prefix.startswith("storage.googleapis.com/shop-data/dataflow/")
    assert job.type_.name == "JOB_TYPE_STREAMING"
    assert "enable_streaming_engine" in environment.experiments


def test_other_options_pass_through_and_the_command_line_wins(submit):
    options = {"experiments": ["one", "two"], "enable_hot_key_logging": True, "disk_size_gb": 50, "later_option": "x"}
    job = submit("--disk_size_gb", "60", "--experiments=three", disk_gb=40, options=options | {"use_public_ips": False})
    assert {"one", "two", "three"} <= set(job.environment.experiments)
    assert job.environment.debug_options.enable_hot_key_logging
    assert job.environment.worker_pools[0].disk_size_gb == 60
    assert job.environment.worker_pools[0].ip_configuration.name == "WORKER_IP_PRIVATE"
    assert job.environment.sdk_pipeline_options["options"]["later_option"] == "x"


@pytest.mark.parametrize(
    ("flags", "gcp", "complaint"),
    [
        ([], {"image": None}, r"Dockerfile.*docker build.*gcp\.image"),
        (["--num_workers=many"], {}, "invalid int value: 'many'"),
        (["--num_wrokers", "3"], {}, "does not know '--num_wrokers'"),
        (["--job_name=second"], {}, "job_name cannot be set"),
        ([], {"options": {"region": "us-east1"}}, r"set gcp\.region"),
        ([], {"workers": 5, "max_workers": 2}, "cannot exceed"),
    ],
)
def test_bad_options_are_refused_before_any_request(cloud_spec, flags, gcp, complaint):
    with pytest.raises(UsageError, match=complaint):
        describe(dataflow_options(*cloud_spec(**gcp), "orders-consume", True, flags), tiny_graph)


@pytest.mark.parametrize(
    ("flags", "gcp", "warned"),
    [([], {}, True), ([], {"service_account": "a@b.c"}, False), (["--service_account_email=a@b.c"], {}, False)],
)
def test_workers_without_an_account_of_their_own_are_warned_of(cloud_spec, caplog, flags, gcp, warned):
    dataflow_options(*cloud_spec(**gcp), "orders-consume", True, flags)
    assert ("gcp.service_account is not set" in caplog.text) == warned


def test_a_python_other_than_the_images_is_warned_of(cloud_spec, caplog, monkeypatch):
    for python, warned in ((f"{sys.version_info.major}.{sys.version_info.minor}", False), ("3.10", True)):
        monkeypatch.setattr("headrace.services.dataflow.options.IMAGE_PYTHON", python)
        dataflow_options(*cloud_spec(), "orders-consume", True)
        assert (f"install Headrace under Python {python}" in caplog.text) == warned


def test_pipelines_whose_names_differ_only_in_case_have_different_jobs(cloud_spec):
    lower, upper = (cloud_spec(name)[1].stream_job for name in ("page_views", "Page_Views"))
    assert lower == "page-views-consume" != upper
    assert upper.islower()
