import json

import pyarrow as pa
import pytest

from headrace import Pipeline, files
from headrace.errors import UsageError
from headrace.producer.infer.preview import checked_decoder, offline
from headrace.services.storage import open_store
from headrace.spec import parse_spec
from tests.files.support import parquet
from tests.support.storage import FakeStorage

SPEC = """
name: sales
key: [id]
columns: {id: INT64, shop: INT64, total: {type: NUMERIC, from: paid.total}}
where: total != 0
rules: {is positive: total > 0, has an owner: owner IS NOT NULL}
lookups:
  shops: {file: shops.csv, match: {shop: id}, take: {town: town}}
  owners: {table: owners, match: {shop: shop}, take: {owner: name}}
"""


def test_init_writes_a_spec_once_and_check_reads_the_sample_with_it(project):
    p = project("name: mine", up=False)
    sample = "id; price; day\n1; 12,5; 25.03.2024\n"
    assert "already exists" in p.run("init", "-", input=sample, status=2).stderr
    assert (p.folder / "pipeline.yaml").read_text() == "name: mine"
    assert "Guessed key: id" in p.run("init", "-", "--spec", "new.yaml", input=sample).stdout
    shown = p.run("check", "-", "--spec", "new.yaml", input=sample + "2; many; 25.03.2024\n").stdout
    assert ["1", "12.5", "2024-03-25", "2024-03-25"] in [line.split() for line in shown.splitlines()]
    assert "price: not a number" in shown


def test_check_accounts_for_every_row_with_no_services(project):
    p = project(SPEC, up=False)
    p.write("shops.csv", "id;town\n7;Leeds\n")
    sale = {"id": 1, "shop": 7, "paid": {"total": "9.50", "by": "card"}, "till": 2}
    others = [sale | {"id": 2, "paid": {"total": total}} for total in (0, -1)]
    path = p.write("a.jsonl", [sale, sale, *others, b"\xff"])
    found = p.json("check", path, "--rows", 1)
    assert [found[count] for count in ("raw", "kept", "duplicates", "rejected", "filtered")] == [5, 1, 1, 2, 1]
    assert found["rows"] == [{"id": 1, "shop": 7, "total": "9.5", "town": "Leeds"}]
    assert found["rejections"] == [
        {"file": str(path), "row": 4, "reason": "is positive", "data": json.dumps(others[1])},
        {"file": str(path), "row": 5, "reason": "not valid UTF-8", "data": "\\xff"},
    ]
    assert found["unnamed_fields"] == ["paid.by", "till"]
    assert [note.split()[0] for note in found["notes"]] == ["lookups.owners", "rules.has"]
    assert not p.home.exists()


@pytest.mark.parametrize(
    ("section", "key"),
    [
        ("rules: {r: 'n >'}", "rules.r"),
        ("rules: {r: nope > 0}", "rules.r"),
        ("reports: {r: 'SELECT FROM ('}", "reports.r"),
        ("lookups: {l: {file: gone.csv, match: {n: n}}}", "lookups.l"),
    ],
)
def test_check_names_the_key_of_a_mistake(section, key):
    with pytest.raises(UsageError, match=key):
        checked_decoder(offline(parse_spec(f"name: sales\ncolumns: {{n: INT64}}\n{section}"))[0])


def test_files_are_found_and_read_in_a_bucket(monkeypatch):
    server = FakeStorage("inbox")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    try:
        for name in ("day/b.csv", "day/a.csv", "day/c.csv.tmp", "days.csv"):
            open_store("gs://inbox", 1).create(name, f"from\n{name}\n".encode())
        found = [file.path for file in files.find(["gs://inbox/day", "gs://inbox/days.csv"], files.ReadOptions())]
        assert found == ["gs://inbox/day/a.csv", "gs://inbox/day/b.csv", "gs://inbox/days.csv"]
        with files.open_file(found[0]) as stream:
            assert next(files.read(stream, found[0]))["data"].to_pylist() == [b'{"from":"day/a.csv"}']
        with pytest.raises(UsageError, match="No such object"), files.open_file("gs://inbox/gone.csv"):
            pass
    finally:
        server.close()


def test_init_and_check_take_a_partitioned_folder(project):
    p = project("", up=False)
    for day, count in (("2024-03-01", pa.int32()), ("2024-03-02", pa.int64())):
        columns = {
            "n": pa.array([1, 2], count),
            "at": [1_700_000_000_000, 1_700_000_000 if count == pa.int64() else None],
        }
        p.write(f"sales/dt={day}/shop=7/part-0.parquet", parquet(pa.table(columns)))
    pipeline = Pipeline(p.folder / "new.yaml")
    pipeline.init(p.folder / "sales")
    assert (pipeline.spec.name, pipeline.spec.time, pipeline.spec.columns["shop"].type) == ("sales", "dt", "INT64")
    p.write_spec("name: sales\ncolumns: {n: INT64, at: {type: TIMESTAMP, format: epoch_ms}}\nrules: {small: n < 2}")
    found = p.call("check", "sales").value
    second = "sales/dt=2024-03-02/shop=7/part-0.parquet"
    assert (found["raw"], found["rejections"][1]["file"], found["rejections"][1]["row"]) == (4, second, 2)
    assert f"1700000000 in row 2 of {second} looks like epoch_s" in found["notes"][0]


def test_the_next_step_after_init_repeats_the_flags_and_prints_in_any_locale(project):
    p = project("", up=False)
    p.write("in/000000_0", "1,2024-03-25,Zürich\n2,2024-03-26,Oslo\n")
    printed = p.run("init", "in", "--format", "csv", "--header-row", 0, "--spec", "new.yaml").stdout
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = p.run(*printed.partition("Next: headrace ")[2].split(), env=ascii_only).stdout
    assert "Z\\xfcrich" in shown
    assert "2 raw: 2 kept" in shown
