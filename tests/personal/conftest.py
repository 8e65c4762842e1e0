"""Each test's services run in its own process, which is many times cheaper than starting one for each command."""

import gzip
import io
from contextlib import ExitStack, suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def site(project):
    """Makes a running pipeline. Its `stop()` does what `headrace down` does."""
    with ExitStack() as stack:

        def make(spec_text, **files):
            made, services = project(spec_text, up=False), stack.enter_context(ExitStack())
            for name, content in files.items():
                made.write(name.replace("_", "."), content)
            made.restart = lambda: services.enter_context(made.pipeline.serving())
            made.stop, made.holders = services.close, lambda text: holders(made.home, text)
            made.restart()
            return made

        yield make


def holders(folder, text):
    """The files under the folder that hold this text, raw or once decompressed."""
    return [
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file() and _holds(path.read_bytes(), text.encode())
    ]


def _holds(content, wanted):
    if wanted in content:
        return True
    if content.startswith(b"PAR1"):
        rows = pq.read_table(pa.BufferReader(content)).to_pylist()
        values = (value for row in rows for value in row.values())
        return any(_holds(value if isinstance(value, bytes) else str(value).encode(), wanted) for value in values)
    start = -1
    while (start := content.find(b"\x1f\x8b\x08", start + 1)) >= 0:
        opened = bytearray()
        with suppress(Exception), gzip.open(io.BytesIO(content[start:])) as stream:
            while piece := stream.read1(1):
                opened += piece
        if wanted in opened:
            return True
    return False
