"""A producer changes its fields, and the person on call is told."""

from datetime import date

from tests.support.decoding import archive

SPEC = """
name: pay
key: [id]
time: at
subject: user
columns: {id: STRING, at: TIMESTAMP, user: STRING, cents: INT64}
reports:
  revenue: SELECT SUM(cents) AS cents FROM pay_daily WHERE event_date = @run_date
"""


def payments(day, count, start=0, **fields):
    return [
        {"id": f"{day}-{n}", "at": f"2024-03-{day:02}T10:00:00Z", "user": "someone", **fields}
        for n in range(start, start + count)
    ]


def test_a_renamed_field_is_held_shown_and_mended(shop):
    p = shop(SPEC)
    days = p.pipeline.load(payments(1, 30, cents=5) + payments(2, 30, amount=7) + payments(3, 30, amount=7))

    assert [day.failed_checks for day in days] == [[], ["column_emptied"], ["column_emptied"]]
    assert "give cents `from: [cents, amount]`" in days[1].findings["column_emptied"]
    status = p.call("status", status=3).value
    assert status["changed_columns"] == [
        {"name": "cents", "day": "2024-03-02", "null_share_before": 0, "null_share": 1}
    ]
    assert status["days"][1]["null_shares"] == {"id": 0, "at": 0, "user": 0, "cents": 1}
    assert status["unnamed_fields"] == [
        {"name": "amount", "first_day": "2024-03-02", "last_day": "2024-03-03", "count": 60}
    ]
    text = p.run("status", "--html", "status.html", status=3).stdout
    for shown in text, (p.folder / "status.html").read_text():
        assert "from 0% to 100% null or empty on 2024-03-02" in shown and "60 times from 2024-03-02" in shown

    p.write_spec(SPEC.replace("cents: INT64", "cents: {type: INT64, from: [cents, amount]}"))
    assert p.pipeline.status().unnamed_fields == []
    p.pipeline.replay(pending=True)
    assert [row["cents"] for row in p.query("SELECT * FROM revenue ORDER BY event_date")] == [150, 210, 210]


def test_one_field_in_5000_is_listed_until_it_is_ignored_and_an_erased_persons_goes(shop):
    p = shop(SPEC)
    archive(p, payments(1, 1_234) + payments(1, 1, 9_000, coupon="x") + payments(1, 3_765, 2_000))
    archive(p, payments(2, 3, till=1) + payments(2, 1, 9, user="ann", friend_of_ann=1), first_id=10_000)
    p.pipeline.replay(pending=True)
    p.pipeline.replay("2024-03-02")

    def listed():
        return {field.name: (field.first_day.day, field.count) for field in p.pipeline.status().unnamed_fields}

    assert listed() == {"coupon": (1, 1), "till": (2, 3), "friend_of_ann": (2, 1)}
    p.pipeline.erase("ann")
    assert listed() == {"coupon": (1, 1), "till": (2, 3)}
    assert "friend" not in str(p.query("SELECT * FROM pay_runs"))

    p.write_spec(SPEC + "ignore: [coupon]")
    assert list(listed()) == p.pipeline.check(payments(1, 1, coupon="x", till=1)).unnamed_fields == ["till"]
    assert p.pipeline.status().pending == []


def test_names_expire_with_the_archive(shop):
    p = shop(SPEC)
    archive(p, payments(1, 20, cents=5) + payments(2, 20, secret=5))
    p.pipeline.replay(pending=True, force=True)
    assert "New fields: secret" in str(p.query("SELECT checks FROM pay_runs"))

    p.write_spec(SPEC + "retention: {archive: 1d}")
    p.pipeline.tidy()

    assert p.pipeline.status().sealed == [date(2024, 3, 1), date(2024, 3, 2)]
    assert "secret" not in str(p.query("SELECT * FROM pay_runs"))
