"""A user's column never collides with one that Headrace adds to a table or uses inside a query."""

import re

from headrace.decode.decoder import ADDED_FIELDS
from headrace.spec.references import is_reserved
from headrace.tables.definitions import LIVE_FIELDS
from tests.replay.helpers import SPEC, replayed, sales, streamed
from tests.support.project import ROOT


def test_every_added_column_is_reserved():
    assert all(is_reserved(field.name) for field in (*ADDED_FIELDS, *LIVE_FIELDS))


def test_columns_may_have_the_names_that_headraces_queries_use(shop):
    sources = [*(ROOT / "headrace").glob("*.py"), *(ROOT / "replay").rglob("*.py")]
    names = {name for path in sources for name in re.findall(r"\bAS (?:_headrace)?(_\w+)", path.read_text())}
    values = dict.fromkeys(sorted(name for name in names if not is_reserved(name)), "mine")
    p = shop(SPEC.replace("rules:", "".join(f"  {name}: STRING\n" for name in values) + "subject: id\nrules:"))

    def shown():
        return p.query(f"SELECT {', '.join(values)} FROM sales")

    streamed(p, sales(1, 1, **values) * 2)
    assert len(values) > 20 and shown() == [values]
    assert [day.added for day in p.pipeline.replay(pending=True, dry_run=True)] == [1]
    assert replayed(p) == [(1, "published")] and shown() == [values]
    assert p.pipeline.audit("2024-03-01").adds_up
    streamed(p, sales(1, 1, start=1, **values), first_id=2)
    assert p.pipeline.erase(["s1"]).records == 1 and shown() == [values]
