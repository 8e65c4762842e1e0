import pytest

from headrace import files
from headrace.errors import UsageError
from tests.files.support import batches

PLAIN = files.ReadOptions()


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_each_file_of_a_folder_is_read_or_named(tmp_path, caplog):
    read = ["a.csv", "a/c.JSONL.gz", "b.csv.zst", "d.avro", "e.orc", "f.tsv.bz2"]
    named = ["000000_0", "README.md", "d.csv.part", "_temporary/f.csv", "~$g.csv"]
    make(tmp_path, *read, *named, "_SUCCESS", ".a.csv.crc")
    (tmp_path / "linked").symlink_to(tmp_path / "a")
    found = files.find([str(tmp_path), "-", "named.txt"], PLAIN)
    assert [file.path for file in found] == [*(f"{tmp_path}/{name}" for name in read), "-", "named.txt"]
    assert f"Skipped {', '.join(f'{tmp_path}/{name}' for name in sorted([*named, 'linked/']))}." in caplog.text


def test_a_named_format_reads_files_whatever_they_are_called(tmp_path):
    make(tmp_path, "000000_0", "b.txt", "c.tmp", "_SUCCESS")
    found = files.find([str(tmp_path)], files.ReadOptions(format="csv"))
    assert [file.path for file in found] == [f"{tmp_path}/000000_0", f"{tmp_path}/b.txt"]


def test_a_folder_with_nothing_to_read_is_refused(tmp_path):
    make(tmp_path, "_SUCCESS")
    with pytest.raises(UsageError, match="no CSV"):
        files.find([str(tmp_path)], PLAIN)


@pytest.mark.parametrize("named", ["", "_dt=2024-03-01/", "_dt=2024-03-01/city=S%C3%A3o%2FP+x/./a.csv"])
def test_partition_values_do_not_depend_on_how_much_of_the_path_is_named(tmp_path, named):
    table = tmp_path / "env=test" / "table"
    make(table, "_dt=2024-03-01/city=S%C3%A3o%2FP+x/a.csv")
    [file] = files.find([f"{table}/{named}"], PLAIN)
    assert file.partition == {"_dt": "2024-03-01", "city": "São/P+x"}


def test_a_null_partition_and_a_plain_folder_below_it(tmp_path):
    make(tmp_path, "dt=__HIVE_DEFAULT_PARTITION__/batch_1/n=a=b/x=1.csv")
    assert files.find([str(tmp_path)], PLAIN)[0].partition == {"dt": None, "n": "a=b"}


def test_partition_values_are_added_to_objects_that_lack_them():
    lines = [b'{"n":1.10} ', b"{ }", b'{"DT":"own"}', b'{"o":{"dt":1}}', b"[1]", b"\xff"]
    [batch] = batches(b"\n".join(lines) + b"\n", "a.jsonl", partition={"dt": "x"})
    assert batch["data"].to_pylist() == [
        b'{"n":1.10,"dt":"x"}',
        b'{ "dt":"x"}',
        lines[2],
        b'{"o":{"dt":1},"dt":"x"}',
        *lines[4:],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.txt", b"id,name\n1,Ann Lee\n"),
        ("b.txt", b"id, full name\n1, Ann Lee\n"),
        ("000000_0", b'{"id": 1}'),
        ("b.dat", b"id\n1\n"),
        ("b.csv.lz4", b"\x04\x22\x4d\x18"),
        ("_late.csv", b"id\n1\n"),
    ],
)
def test_a_skipped_file_that_looks_like_data_stops_the_command(tmp_path, name, content):
    make(tmp_path, "a.csv", "c.csv.xz")
    (tmp_path / "notes.txt").write_text("Exported on Monday, by Ann.\nAsk her about the gaps.\n")
    assert len(files.find([str(tmp_path)], PLAIN)) == 2
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name} would be skipped"):
        files.find([str(tmp_path)], PLAIN)
