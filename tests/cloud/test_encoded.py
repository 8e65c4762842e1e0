"""Avro events on a topic that has no schema, as Terraform makes it. test_emulator.py has topics with one."""

from headrace import Pipeline
from headrace.tables import startup
from tests.pubsub.traffic import drain
from tests.support.schemas import avro_schema


def test_a_files_events_are_read_with_the_revision_and_encoding_that_wrote_them(pubsub, cloud_project):
    shop = cloud_project("columns: {id: STRING, n: INT64}\nkey: id")
    shop.write("1.avsc", avro_schema({"id": "string"}))
    shop.write("2.avsc", avro_schema({"id": "string", "n": "long"}))
    path = shop.folder / "pipeline.yaml"
    shop.write_spec(path.read_text() + "message: {format: avro, schema: {default: 1.avsc, second: 2.avsc}}")
    pipeline = Pipeline(path, "gcp")
    pipeline.publish(shop.write("a.csv", "id,n\na,1\n"))
    pipeline.publish(shop.write("b.csv", "id,n\nb,2\n"), attributes={"googclient_schemaencoding": "JSON"})

    job, _ = startup.inspect(pipeline.spec, pipeline.target)
    rows = job.decoder.decode(drain(pipeline.target, 2)).rows
    assert rows.select(["id", "n"]).to_pylist() == [{"id": "a", "n": 1}, {"id": "b", "n": 2}]
