import shutil
import subprocess
from datetime import date
from html.parser import HTMLParser

import pyarrow as pa
import pytest

from headrace.services import dead_letters
from tests.replay.helpers import SPEC, sales, streamed
from tests.support.decoding import messages_of

CHECKED = SPEC + "checks: {volume_band: 0.5}\n"
HOSTILE = '</code></td><script>document.title="taken"</script><img src=x onerror="document.title=1">\x1b[2J'


def dead_letter(p, reasons):
    days = pa.repeat(date(2024, 3, 1), len(reasons))
    dead_letters.send(p.target, messages_of([b"?"] * len(reasons), 9_000), pa.array(reasons), days)


def test_each_day_is_published_held_or_pending_with_what_to_do(project):
    p = project(CHECKED + "\nunique: per_day")
    assert "the archive has no events" in p.run("status").stdout
    streamed(p, sales(1, 10) + sales(1, 2) + sales(1, 1, start=50, amount=-1) + sales(2, 10))
    streamed(p, sales(3, 2) + sales(3, 3, start=50, amount="lots"), first_id=100)
    p.call("replay", "--pending", status=3)
    streamed(p, sales(2, 1, start=90) + sales(4, 7, till={"id": 1}), first_id=200)
    dead_letter(p, ["too few cells (line 3)", "too few cells (line 8)", "not valid JSON"])

    found = p.call("status", status=3).value
    columns = ("date", "status", "visible", "raw", "kept", "duplicates", "rejected")
    assert [tuple(day[name] for name in columns) for day in found["days"]] == [
        ("2024-03-01", "published", 10, 13, 10, 2, 1),
        ("2024-03-02", "pending", 11, 10, 10, 0, 0),
        ("2024-03-03", "held", 2, 5, 2, 0, 3),
        ("2024-03-04", "pending", 7, None, None, None, None),
    ]
    assert "2 rows kept against 10" in found["days"][2]["findings"]["volume_band"]
    assert [tuple(one.values()) for one in found["rejection_reasons"]] == [
        ("amount: not a number", 3),
        ("is positive", 1),
    ]
    assert found["dead_letters"] == {
        "count": 3,
        "complete": True,
        "reasons": [{"reason": "too few cells", "count": 2}, {"reason": "not valid JSON", "count": 1}],
    }
    assert [(each["name"], each["first_day"], each["count"]) for each in found["unnamed_fields"]] == [
        ("till", "2024-03-04", 7)
    ]
    assert found["freshness"]["newest_event"] == "2024-03-04T10:00:00Z"
    assert found["freshness"]["last_published_at"] < found["freshness"]["last_streamed_at"] < found["checked_at"]
    assert [(run["date"][-2:], run["failed_checks"]) for run in found["runs"]] == [
        ("03", ["volume_band"]),
        ("02", []),
        ("01", []),
    ]

    latest = p.call("status", "--days", 1, status=3).value
    assert ([day["date"][-2:] for day in latest["days"]], latest["days_left_out"]) == (["03", "04"], 2)
    assert latest["dead_letters"] == found["dead_letters"]
    text = p.run("status", status=3).stdout
    assert "1 day published, 1 held, 2 pending" in text
    assert "headrace replay --date 2024-03-03" in text

    p.call("replay", "--pending", "--force")
    assert {day["status"] for day in p.call("status").value["days"]} == {"published"}


def test_a_renamed_time_field_is_named_and_a_changed_key_is_a_warning(project):
    p = project(SPEC)
    streamed(p, [*sales(1, 3), {"id": "x", "soldAt": "2024-03-01T10:00:00Z"}, b"\xff", b"[" * 5_000, b"[1]"])
    p.write_spec(SPEC.replace("key: [id]", "key: [id, amount]"))
    found = p.call("status").value
    assert [each["name"] for each in found["unnamed_fields"]] == ["soldAt"]
    assert "replay --all" in found["warnings"][0]
    assert "another path" in p.call("status", "--html", "nowhere/status.html", status=2).stderr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("reader", ["as written", "chromium"])
def test_hostile_text_stays_text(project, tmp_path, reader):
    if reader == "chromium" and not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    p = project(SPEC + "checks: {sql: {short ids: SELECT id FROM sales_daily WHERE LENGTH(id) > 9}}\n")
    p.call("load", p.write("<b>.jsonl", sales(1, 1, id=HOSTILE, **{HOSTILE: 1})), status=3)
    dead_letter(p, [HOSTILE])
    assert "\x1b" not in p.run("status", "--html", "status.html", status=3).stdout
    html = (p.folder / "status.html").read_text()
    if reader == "chromium":
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/browser", *offline]
        html = subprocess.check_output([*browser, "--dump-dom", (p.folder / "status.html").as_uri()], text=True)
    page = Page(html)
    assert not page.tags & {"script", "img", "link", "a"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert page.text.count(HOSTILE) == 2
    assert all(text in page.text for text in ("<b>.jsonl", "short ids: its query returned 1 row,", "1 held"))
