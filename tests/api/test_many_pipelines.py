"""A program that runs many pipelines, one after another, uses up nothing of their shared services."""

import json

from headrace import Pipeline
from headrace.infra.local import server

THREADS = 6


def test_more_pipelines_consume_than_the_services_have_threads(project, monkeypatch):
    monkeypatch.setattr(server, "THREADS", THREADS)
    p = project("{name: site, columns: {id: INT64}}", up=False)
    with p.pipeline.serving():
        for number in range(THREADS + 2):
            spec = json.dumps({"name": f"shop{number}", "columns": {"id": "INT64"}})
            pipeline = Pipeline(p.write(f"shop{number}.yaml", spec))
            pipeline.up()
            pipeline.publish(p.write("events.jsonl", [{"id": number}]))
            pipeline.consume(until_idle=True)
            assert pipeline.query(f"SELECT id FROM shop{number}").to_pylist() == [{"id": number}]
