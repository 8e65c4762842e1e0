import json
from contextlib import ExitStack

import pytest

from headrace import Pipeline
from tests.cloud.conftest import bigquery, cloud_broker, cloud_project, storage  # noqa: F401
from tests.support.project import encoded

COLUMNS = "key: id\ntime: sent\ncolumns: {id: STRING, sent: TIMESTAMP, n: INT64}\n"


def event(id, day, n=1):
    return {"id": id, "sent": f"2024-01-{day:02}T10:00:00Z", "n": n}


class Shop:
    """A pipeline called `orders`, driven through the API in this process."""

    def __init__(self, project, kind):
        self.project, self._gcp = project, project.spec.gcp
        self.pipeline = Pipeline(project.folder / "pipeline.yaml", kind)

    def change(self, body):
        gcp = f"gcp: {json.dumps(self._gcp.model_dump(exclude_defaults=True))}\n" if self._gcp else ""
        self.project.write_spec(f"name: orders\n{gcp}{body}\n")

    def load(self, *events, **options):
        return self.pipeline.load(self.project.write("in.jsonl", list(map(encoded, events))), **options)

    def rows(self, sql):
        return [tuple(row.values()) for row in self.pipeline.query(sql).to_pylist()]

    def names(self):
        return {table.name for table in self.pipeline.tables()}


@pytest.fixture
def local_shop(project):
    with ExitStack() as stack:

        def make(body):
            made = Shop(project(f"name: orders\n{body}\n", up=False), "local")
            stack.enter_context(made.pipeline.serving())
            return made

        yield make


@pytest.fixture(params=["local", "gcp"])
def shop(request):
    """Makes a running pipeline from the rest of a spec, on each warehouse."""
    if request.param == "local":
        return request.getfixturevalue("local_shop")
    make = request.getfixturevalue("cloud_project")
    return lambda body: Shop(make(body), "gcp")
