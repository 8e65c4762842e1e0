import hashlib
import threading

from headrace import files

SPEC = "name: stock\ntime: day\ncolumns: {day: DATE, shop: STRING, n: INT64}"
ROWS = "day,n\n2024-03-01,5\n"


def shops(p):
    return sorted((row["shop"] for row in p.query("SELECT shop FROM stock")), key=str)


def test_identical_files_in_two_partitions_are_two_loads(project):
    p = project(SPEC)
    for name in ("shop=S%C3%A3o/a.csv", "shop=Oslo/a.csv", "a.csv", "shop=Oslo/b.csv.part"):
        p.write(f"in/{name}", ROWS)
    assert "Skipped in/shop=Oslo/b.csv.part." in p.call("load", "in").stderr
    again = p.call("load", "in/shop=Oslo/a.csv")
    assert "loaded before" in again.stderr
    assert (again.value[0]["raw"], shops(p)) == (3, [None, "Oslo", "São"])
    plain = p.query("SELECT _message_id FROM stock_daily WHERE shop IS NULL")
    assert plain == [{"_message_id": f"{hashlib.sha256(ROWS.encode()).hexdigest()[:16]}:1"}]

    p.write("empty/_SUCCESS", "")
    assert "no CSV" in p.call("load", "empty", "--replace", "--date", "2024-03-01", status=2).stderr
    assert len(shops(p)) == 3


def test_a_file_that_was_loaded_without_its_partition_is_not_doubled(project, monkeypatch):
    p = project(SPEC)

    def watch_until_a_day_is_built():
        stop = threading.Event()
        p.pipeline.load(p.folder / "in", watch=True, settle_seconds=0, stop=stop, on_day=lambda _: stop.set())

    p.write("in/shop=Oslo/a.csv", ROWS)
    with monkeypatch.context() as without_partitions:
        without_partitions.setattr(files.paths, "partition_of", lambda *_: {})
        watch_until_a_day_is_built()
    p.write("in/shop=Rome/a.csv", ROWS)
    watch_until_a_day_is_built()
    assert shops(p) == [None, "Rome"]
    p.call("load", "in")
    assert shops(p) == ["Oslo", "Rome"]


def test_publish_sends_the_values_of_partitions(project):
    p = project(SPEC)
    for shop in ("Oslo", "Rome"):
        p.write(f"in/shop={shop}/a.csv", f"Stock\n{ROWS}")
    assert p.call("publish", "in", "--header-row", 2).value == {"published": 2}
    p.run("consume", "--until-idle")
    assert shops(p) == ["Oslo", "Rome"]
