from playwright.sync_api import expect

from tests.cloud.conftest import bigquery, cloud_broker, cloud_project, dataflow, storage  # noqa: F401


def test_deploy_shows_its_plan_and_starts_nothing_until_it_is_confirmed(cloud_project, dataflow, studio):  # noqa: F811
    tab = studio(cloud_project(), "--target", "gcp")
    tab.go("/run")
    tab.press("Deploy")
    expect(tab.dialog).to_contain_text("Would start orders-consume")
    expect(tab.dialog.locator(".command")).to_contain_text("headrace deploy --target gcp")
    assert dataflow.submitted == []
    tab.choose("Deploy")
    expect(tab.page.locator(".task")).to_contain_text("Started orders-consume")
    assert dataflow.states("orders-consume") == ["RUNNING"]
