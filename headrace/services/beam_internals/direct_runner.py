"""A source for Beam's direct runner that can acknowledge after the pipeline has finished with a message.

Off Dataflow, Beam's own Pub/Sub source acknowledges before it processes, and a splittable DoFn never lets a window
close. So the stream gets a root transform with its own evaluator, which the runner calls whenever it has run dry.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, _StreamingGroupAlsoByWindow
from apache_beam.runners.direct.transform_evaluator import TransformEvaluatorRegistry, _TransformEvaluator
from apache_beam.runners.direct.util import TransformResult
from apache_beam.transforms import userstate
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MAX_TIMESTAMP, Timestamp


@dataclass(frozen=True)
class Round:
    """The elements get the time `start`. The watermark then moves to `end`, which must close their window."""

    elements: Sequence[Any]
    #: Both times are in microseconds.
    start: int
    end: int


class Source(Protocol):
    def next_round(self) -> Round | None:
        """Called when the pipeline has nothing left to do, also after a failure. May block. None ends the stream."""

    def receive(self, result: Any) -> None:
        """Called with each element that comes out of the pipeline."""


class _Read(beam.PTransform):
    def __init__(self, source: Source, element_type: Any) -> None:
        super().__init__()
        self.source, self.element_type = source, element_type

    def get_windowing(self, inputs: Any) -> beam.Windowing:
        return beam.Windowing(GlobalWindows())

    def expand(self, begin: Any) -> beam.PCollection:
        return beam.PCollection(begin.pipeline, element_type=self.element_type, is_bounded=False)


class _Return(beam.PTransform):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return beam.PCollection.from_(results)


class _ReadEvaluator(_TransformEvaluator):
    _applied_ptransform: Any

    def process_element(self, element: Any) -> None:
        """The only input is the dummy element with which `finish_bundle` asks to be called again."""

    def finish_bundle(self) -> TransformResult:
        context, transform = self._evaluation_context, self._applied_ptransform.transform
        self._free_closed_windows()
        given = transform.source.next_round()
        if given is None:
            return TransformResult(self, [], [], None, {None: None})
        bundle = context.create_bundle(*self._outputs)
        for element in given.elements:
            bundle.output(GlobalWindows.windowed_value(element, timestamp=Timestamp(micros=given.start)))
        again = context.create_bundle(beam.pvalue.PBegin(transform.pipeline))
        # The runner would keep an empty bundle for ever, so this one gets an element that holds no watermark back.
        again.add(GlobalWindows.windowed_value(None, timestamp=MAX_TIMESTAMP))
        bundles = [bundle] if given.elements else []
        return TransformResult(self, bundles, [again], None, {None: Timestamp(micros=given.end)})

    def _free_closed_windows(self) -> None:
        """The runner would keep, and copy for each bundle, every window it ever saw. Between rounds all are closed."""
        for step, states in self._evaluation_context._transform_keyed_states.items():
            if isinstance(step.transform, _StreamingGroupAlsoByWindow):
                states.clear()


class _ReturnEvaluator(_TransformEvaluator):
    _applied_ptransform: Any

    def process_element(self, element: Any) -> None:
        self._applied_ptransform.transform.source.receive(element.value)

    def finish_bundle(self) -> TransformResult:
        return TransformResult(self, [], [], None, None)


TransformEvaluatorRegistry._test_evaluators_overrides.update({_Read: _ReadEvaluator, _Return: _ReturnEvaluator})


@contextmanager
def _inspecting_once() -> Iterator[None]:
    """For each bundle the runner reads every method's signature, several times over, in search of state and timers.

    That is most of the cost of a small window. The answer depends on the class alone, since no `Map` here has state.
    """
    inspect, known = userstate.get_dofn_specs, {}

    def remembered(dofn: beam.DoFn) -> Any:
        if type(dofn) not in known:
            known[type(dofn)] = inspect(dofn)
        return known[type(dofn)]

    userstate.get_dofn_specs = remembered
    try:
        yield
    finally:
        userstate.get_dofn_specs = inspect


def run_in_rounds(source: Source, element_type: Any, steps: Callable[[beam.PCollection], beam.PCollection]) -> None:
    """Run one streaming pipeline in this process, from `source` through `steps` and back, until the source ends."""
    pipeline = beam.Pipeline(BundleBasedDirectRunner(), PipelineOptions([], streaming=True))
    _ = steps(pipeline | "Pull" >> _Read(source, element_type)) | "Return tallies" >> _Return(source)
    with _inspecting_once():
        # The usual round trip through the runner API would pickle the source.
        pipeline.run(test_runner_api=False).wait_until_finish()
