import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from headrace import files
from headrace.errors import UsageError
from headrace.files import blocks
from tests.files.support import batches, data, events

CODECS = {"gzip": gzip.compress, "bzip2": bz2.compress, "zstd": partial(pa.compress, codec="zstd", asbytes=True)}
CODECS["xz"] = lzma.compress


def tar():
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return sink.getvalue()


def written(write):
    sink = io.BytesIO()
    write(pa.table({"n": [1]}), sink)
    return sink.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json", "a.csv.gz", "-"])
@pytest.mark.parametrize("content", [b"", b"\n \r\n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_an_empty_file_has_no_rows(name, content):
    assert batches(content, name) == []


@pytest.mark.parametrize(("content", "name"), [("a,b\n", "a.csv"), ("a,b", "a.csv"), ("[]", "a.json")])
def test_a_header_or_an_empty_list_has_no_rows(content, name):
    assert batches(content, name) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\x14\0", "not an .xlsx workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel"),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (b"\x7fELF\x02\x01\0\0", "not text"),
        (b"7z\xbc\xaf\x27\x1c", "Decompress"),
        (tar(), "tar archive"),
        (gzip.compress(tar(), mtime=0), "tar archive"),
        (written(feather.write_feather), "Feather"),
        (gzip.compress(written(pq.write_table), mtime=0), "is Parquet, compressed with gzip"),
        (bz2.compress(gzip.compress(b"a\n1\n", mtime=0)), "is gzip, compressed with bzip2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_other_formats_are_named(content, message, encoding):
    with pytest.raises(UsageError, match=message) as refusal:
        batches(content, encoding=encoding)
    assert "--encoding" not in str(refusal.value)


@pytest.mark.parametrize("first", ["ORCID", "PAR1", "Obj", "BZh9", "FEA1", "ARROW1"])
def test_a_header_that_starts_like_a_binary_format_is_a_header(first):
    assert events(f"{first},b\n1,2\n", "-") == [{first: "1", "b": "2"}]


def test_a_named_format_overrides_the_guess():
    assert events('{}\n{"a":1}\n', "a.jsonl", format="csv") == [{"{}": '{"a":1}'}]
    assert events("a,b\tc\n1,2\t3\n", format="tsv") == [{"a,b": "1,2", "c": "3"}]
    assert data('junk\n{"a":1}\nmore\n', "a.csv", format="jsonl") == [b"junk", b'{"a":1}', b"more"]
    assert events('[{"a":1}]', "a.parquet", format="json") == [{"a": 1}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a\n1\n", {"format": "xml"}, "--format takes one of csv"),
        ("a\n1\n", {"format": "avro"}, "not Avro"),
        ("a\n1\n", {"format": "csv", "records": "items"}, "cannot go with"),
        (written(pq.write_table), {"format": "csv"}, "is Parquet, not csv"),
    ],
    ids=range(4),
)
def test_a_wrong_format_is_refused(content, options, message):
    with pytest.raises(UsageError, match=message):
        batches(content, **options)


@pytest.mark.parametrize("codec", CODECS)
def test_a_compressed_file_is_whole_or_refused(codec, monkeypatch):
    monkeypatch.setattr(blocks, "SIZE", 64)
    lines = [b'{"n":%d}' % (n // 50) for n in range(400)]
    packed = CODECS[codec](b"\n".join(lines) + b"\n")
    assert data(packed, "-") == lines
    assert data(packed * 2, "-") == lines * 2
    for kept in [*range(10, len(packed)), *range(len(packed) + 1, 2 * len(packed), 7)]:
        with pytest.raises(UsageError, match=f"truncated, damaged or not {codec}"):
            data((packed * 2)[:kept], "-")
    with pytest.raises(UsageError, match="damaged"):
        data(packed + b"x" + packed[1:], "-")


@pytest.mark.parametrize("codec", CODECS)
def test_a_small_file_that_expands_without_end_is_stopped_at_the_limit(codec):
    with pytest.raises(UsageError, match="over the limit"):
        batches(CODECS[codec](b"a" * 2**20) * 20_000)


def test_a_wrong_gzip_checksum_is_noticed():
    packed = gzip.compress(b"a\n1\n")
    with pytest.raises(UsageError, match="damaged"):
        batches(packed[:-5] + bytes([packed[-5] ^ 1]) + packed[-4:])


@pytest.mark.timeout(20)
@pytest.mark.parametrize(("first", "second"), [(b'{"a":"1"}\n', b'{"a":"2"}\n'), (b"a\n1\n", b"2\n")])
def test_a_slow_pipe_yields_each_line_as_it_comes(first, second):
    reading, writing = os.pipe()
    with open(reading, "rb") as stream:
        found = files.read(stream, "-")
        os.write(writing, first + second[:1])
        assert next(found)["data"].to_pylist() == [b'{"a":"1"}']
        os.write(writing, second[1:])
        assert next(found)["data"].to_pylist() == [b'{"a":"2"}']
        os.close(writing)
        assert list(found) == []


def test_noise_is_read_or_refused_but_never_crashes():
    rng = random.Random(1)
    pieces = [
        *(bytes([code]) for code in b'{}[]":,;\t\n\n\r a1\\#\xff'),
        b'{"a":',
        b"sep=",
        b"\xef\xbb\xbf",
        b"\xc2\xa0",
    ]
    outcomes = set()
    for _ in range(3_000):
        try:
            content = b"".join(rng.choices(pieces, k=rng.randrange(30)))
            outcomes.add(bool(batches(content, rng.choice(["a.csv", "a.json", "a.jsonl", "-"]))))
        except UsageError:
            outcomes.add(None)
    assert outcomes == {True, False, None}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.csv: No such file"), files.open_file(str(tmp_path / "gone.csv")):
        pass
