"""What we rely on in Beam's private parts. If one of these fails after an upgrade, mend consumer/beam_internals.py."""

import gc

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.transforms.window import FixedWindows

from headrace.services.beam_internals.dataflow import read_serialized
from headrace.services.beam_internals.direct_runner import Round, run_in_rounds

SECOND = 1_000_000


class Script:
    """Gives one round for each list, and notes what had come back by the time of each call."""

    def __init__(self, rounds):
        self.rounds, self.results, self.seen_at_call = list(rounds), [], []

    def next_round(self):
        self.seen_at_call.append(list(self.results))
        number = len(self.seen_at_call)
        return Round(self.rounds.pop(0), number * SECOND, (number + 1) * SECOND) if self.rounds else None

    def receive(self, result):
        self.results.append(result)


def sum_windows(numbers):
    return (
        numbers
        | beam.WindowInto(FixedWindows(1), allowed_lateness=10**6)
        | beam.Map(lambda number: (0, number))
        | "Once" >> beam.GroupByKey()
        | beam.MapTuple(lambda key, values: (key, sum(values)))
        | "Twice" >> beam.GroupByKey()
        | beam.MapTuple(lambda _, values: sum(values))
    )


def test_the_source_is_called_again_only_when_its_last_round_has_come_through():
    script = Script([[1, 2], [], [10]])
    run_in_rounds(script, int, sum_windows)
    assert script.seen_at_call == [[], [3], [3], [3, 10]]


def test_a_closed_window_leaves_nothing_behind():
    script, alive = Script([[1]] * 50), []

    def count_objects(result):
        if len(script.rounds) in (40, 0):
            gc.collect()
            alive.append(sum("apache_beam" in str(type(each)) for each in gc.get_objects()))

    script.receive = count_objects
    run_in_rounds(script, int, sum_windows)
    assert alive[1] - alive[0] < 10


def test_a_step_that_keeps_failing_ends_the_run_with_its_error():
    script = Script([[0]])
    with pytest.raises(ZeroDivisionError):
        run_in_rounds(script, int, lambda numbers: numbers | beam.Map(lambda number: 1 / number))
    assert script.results == []


def test_dataflow_is_asked_for_whole_messages_and_beam_leaves_them_unparsed():
    pipeline = beam.Pipeline(options=PipelineOptions([], streaming=True))
    messages = pipeline | read_serialized("projects/some-project/subscriptions/events")
    transforms = pipeline.to_runner_api().components.transforms.values()
    (read,) = (each for each in transforms if each.spec.urn == common_urns.composites.PUBSUB_READ.urn)
    assert beam_runner_api_pb2.PubSubReadPayload.FromString(read.spec.payload).with_attributes
    assert messages.element_type is bytes
