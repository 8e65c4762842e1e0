import pytest

from headrace import Pipeline
from headrace.errors import UsageError
from headrace.spec import parse_spec
from headrace.target import Target

SPEC = "name: {name}\ntime: day\ncolumns: {{id: STRING, day: DATE, n: {kind}}}\n"


def test_a_pipeline_moves_to_a_shared_topic_and_takes_anothers_redrive_once(project):
    made = project(SPEC.format(name="texts", kind="STRING"))
    texts = made.pipeline
    numbers = Pipeline(made.write("numbers.yaml", SPEC.format(name="numbers", kind="INT64") + "topic: shop\n"))
    texts.publish(made.write("old.csv", "id,day,n\nold,2024-01-15,1\n"))
    numbers.up()

    made.write_spec(SPEC.format(name="texts", kind="STRING") + "topic: projects/elsewhere/topics/shop\n")
    new = made.write("new.csv", "id,day,n\ngood,2024-01-15,2\nodd,2024-01-15,many\n")
    for refused in lambda: texts.publish(new), texts.redrive:
        with pytest.raises(UsageError, match=r"still reads .*topics/texts.*headrace up"):
            refused()
    with pytest.raises(UsageError, match="consume --until-idle"):
        texts.up()
    assert texts.consume(until_idle=True).written == 1
    texts.up()

    texts.publish(new)
    assert numbers.consume(until_idle=True).rejected == 1
    assert numbers.redrive().redriven == 1
    assert texts.consume(until_idle=True).received == 3

    [day] = texts.replay("2024-01-15")
    assert (day.raw, day.kept, day.duplicates) == (3, 3, 0)
    assert made.query("SELECT id FROM texts ORDER BY id") == [{"id": "good"}, {"id": "odd"}, {"id": "old"}]
    assert made.query("SELECT id FROM numbers") == [{"id": "good"}]
    assert texts.dead_letters() == []


def test_on_google_cloud_a_full_name_keeps_its_project():
    gcp = "gcp: {project: example, region: us-central1, bucket: example}\ntopic: projects/other/topics/shop\n"
    assert (
        Target.of(parse_spec(SPEC.format(name="texts", kind="STRING") + gcp), "gcp").topic
        == "projects/other/topics/shop"
    )


@pytest.mark.parametrize("topic", ["google-events", "texts-dead-letter"])
def test_a_topic_that_cannot_be_read_is_refused(topic):
    with pytest.raises(UsageError, match="topic: it cannot"):
        parse_spec(SPEC.format(name="texts", kind="STRING") + f"topic: {topic}\n")
