import json
from datetime import UTC, datetime

import pytest

from headrace import Pipeline, Publisher
from headrace.cli.publish import publish
from headrace.errors import UsageError
from headrace.producer.outgoing import Outgoing
from headrace.spec import load_spec
from headrace.target import Target
from tests.pubsub.traffic import data_of, drain
from tests.support.schemas import TIMESTAMP_MICROS, avro_encoder, avro_schema

SCHEMA = avro_schema({"id": "string", "n": ["null", "long"], "at": TIMESTAMP_MICROS})
AT = datetime(2024, 3, 5, 10, tzinfo=UTC)
REVISION = {"googclient_schemarevisionid": "r1"}


@pytest.fixture
def avro_spec(spec_path):
    """Its transform's file is absent, as it may be where a producer runs."""
    spec_path.with_name("s.avsc").write_bytes(SCHEMA)
    settings = "message: {format: avro, schema: {r1: s.avsc}}\ntransform: absent.py:clean\n"
    gcp = "gcp: {project: example, region: us-central1, bucket: example}\n"
    spec_path.write_text(spec_path.read_text() + settings + gcp)
    return spec_path


def attributes_of(messages):
    return [json.loads(text or "{}") for text in messages["attributes"].to_pylist()]


def test_a_files_rows_get_the_attributes(local, target, spec_path, tmp_path):
    (tmp_path / "a.csv").write_text("id,day\na,2024-01-15\nb,2024-01-15,extra\n")
    publish([str(tmp_path / "a.csv")], spec_path=spec_path, attribute=["source=till=4", "empty="])

    good, marked = attributes_of(drain(target, 2))
    assert good == {"source": "till=4", "empty": ""}
    assert marked.keys() == {"source", "empty", "headrace_problem"}
    for wrong, problem in (["source"], "NAME=VALUE"), (["a=1", "a=2"], "once for each"), (["google=1"], "reserved"):
        with pytest.raises(UsageError, match=problem):
            publish([str(tmp_path / "a.csv")], spec_path=spec_path, attribute=wrong)


def test_files_and_events_are_encoded_and_bytes_go_as_they_are(local, target, avro_spec, tmp_path):
    (tmp_path / "a.csv").write_text("id,n,at\na,1,2024-03-05 10:00\nb,,2024-03-05T11:00+01:00\n")
    Pipeline(avro_spec).publish(tmp_path / "a.csv", attributes={"k": "v"})
    with Publisher(avro_spec) as events:
        events.publish({"id": "c", "n": 2**62, "at": AT})
        events.publish(b"raw")
        with pytest.raises(UsageError, match="no field 'typo'"):
            events.publish({"id": "d", "at": AT, "typo": 1})

    got, encode = drain(target, 4), avro_encoder(SCHEMA)
    expected = [encode({"id": name, "n": n, "at": AT}) for name, n in [("a", 1), ("b", None), ("c", 2**62)]]
    assert data_of(got) == [*expected, b"raw"]
    assert attributes_of(got) == [REVISION | {"k": "v"}, REVISION | {"k": "v"}, REVISION, {}]


@pytest.mark.parametrize(("row", "problem"), [("b,x,2024-03-05", "fit s.avsc: n: expected"), ("b,1,2,3", "be encoded")])
def test_a_row_that_does_not_fit_is_named(local, avro_spec, tmp_path, row, problem):
    (tmp_path / "a.csv").write_text(f"id,n,at\na,1,2024-03-05\n{row}\n")
    with pytest.raises(UsageError, match=f"a.csv, event 2: .*{problem}"):
        Pipeline(avro_spec).publish(tmp_path / "a.csv")


def test_on_google_cloud_the_topics_own_attributes_are_sent_under_other_names(avro_spec):
    spec = load_spec(avro_spec)
    outgoing = Outgoing(spec, Target.of(spec, "gcp"))

    body, attributes = outgoing.encoded(
        b'{"id": "a", "n": 1, "at": 5}', {"googclient_schemaencoding": "JSON", "k": "v"}
    )

    assert json.loads(body) == {"id": "a", "n": {"long": 1}, "at": 5}
    assert outgoing.accepted(attributes) == {
        "k": "v",
        "headrace_schema_encoding": "JSON",
        "headrace_schema_revision": "r1",
    }
    with pytest.raises(UsageError, match="reserved"):
        outgoing.accepted({"googclient_other": "x"})
