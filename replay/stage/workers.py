"""The batch job on this machine: each core runs the same pipeline on its share of the bundles.

Beam's own parallel modes are not the default here, since they open ports on every interface and do not notice a
worker that was killed. Nor is ProcessPoolExecutor: it either forks, which gRPC does not survive, or imports the user's
script again in each worker.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from headrace.errors import HeadraceError
from headrace.job import Job
from headrace.replay.stage.steps import BUNDLE_BYTES, Bundle

MOST_PROCESSES = 4


def stage(job: Job, bundles: list[Bundle], folder: str, beam_options: Sequence[str]) -> None:
    """With Beam options there is one pipeline, and the options decide how it runs."""
    size = sum(item.size for bundle in bundles for item in bundle.objects)
    count = 1 if beam_options else min(os.cpu_count() or 1, MOST_PROCESSES, len(bundles), size // BUNDLE_BYTES or 1)
    with ExitStack() as stack:
        others = [stack.enter_context(_started(job, folder, slice(place, None, count))) for place in range(1, count)]
        _run(job, folder, slice(0, None, count), beam_options)
        for other in others:
            assert other.stdout is not None
            if complaint := other.stdout.read().decode():
                raise HeadraceError(complaint)
            if status := other.wait():
                raise _failed(f"lost a worker process (status {status}; -9 often means that memory ran out)")


def _run(job: Job, folder: str, share: slice, beam_options: Sequence[str] = ()) -> None:
    # Beam is imported here so that a command that finds nothing to rebuild does not wait for it.
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    from headrace.replay.stage.pipeline import stage_days

    pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_options]))
    stage_days(pipeline, job, folder, share)
    # Beam logs a traceback for whatever a step raises, and then raises it anyway.
    logging.getLogger("apache_beam.runners.common").setLevel(logging.CRITICAL)
    try:
        state = pipeline.run().wait_until_finish()
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise
    if state != "DONE":
        raise _failed(f"ended as {state}")


def _failed(how: str) -> HeadraceError:
    return HeadraceError(f"The batch job {how}, and nothing was published. Run the command again.")


@contextmanager
def _started(job: Job, folder: str, share: slice) -> Iterator[subprocess.Popen[bytes]]:
    """A worker has its own session, so Ctrl-C reaches only the parent. -P keeps the user's folder off its path."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # Its exit status says why it ended.
                process.stdin.write(pickle.dumps((job, folder, share)))
            yield process
        finally:
            process.kill()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    logging.root.addHandler(logging.NullHandler())  # The parent reports what goes wrong.
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _run(*work)
    except HeadraceError as error:
        print(error, end="")
        sys.exit(1)
