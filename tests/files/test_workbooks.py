import io
from datetime import date, datetime

import openpyxl
import pytest

from headrace import Pipeline, limits
from headrace.errors import UsageError
from tests.files.support import data, events

TABLE = [["id", "day", "at", "price", "ok"], ["007", date(2024, 3, 5), datetime(2024, 3, 5, 9, 30), 0.1 + 0.2, True]]
CSV = "id,day,at,price,ok\n007,2024-03-05,2024-03-05 09:30:00,0.3,TRUE\n"


def workbook(edit=lambda book: None, **sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "titles",
    [
        [],
        [["Sales"], []],
        [["Sales report", None, "March", None, "Page 1"]],
        [["Sales report", "North", "March 2024", "Printed by Ann", "Confidential"], ["From", date(2024, 3, 1)]],
    ],
)
def test_a_sheet_gives_the_rows_of_its_csv_whatever_stands_above_it(titles):
    above = "".join(",".join(str(cell or "") for cell in [*row, *[""] * 5][:5]) + "\n" for row in titles)
    assert data(workbook(Sales=titles + TABLE), "-") == data(above + CSV, "a.csv") == data(CSV, "a.csv")


@pytest.mark.parametrize("second", ["UTC,degC,knots", "unknown,n/a,oops"])
def test_a_header_over_a_row_of_units_is_no_title(second):
    assert list(events(f"When,Air temp,Wind speed\n{second}\n2024-03-05,1,2\n")[0]) == [
        "When",
        "Air temp",
        "Wind speed",
    ]


def test_ids_keep_the_zeros_that_their_format_shows_and_errors_stay_errors():
    def pad(book):
        book["S"]["B3"].number_format = "00000"

    content = workbook(pad, S=[[], [None, "zip", "n"], [None, 2134, "#DIV/0!"]])
    assert events(content, "a.xlsx") == events(content, "a.xlsx", header_row=2) == [{"zip": "02134", "n": "#DIV/0!"}]


def test_several_sheets_of_data_need_a_choice():
    content = workbook(March=[["n"], [3]], April=[["n"], [4]])
    assert events(content, "a.xlsx", sheet="april") == [{"n": "4"}]
    for options in {}, {"sheet": "May"}:
        with pytest.raises(UsageError, match=r"--sheet.*'March', 'April'"):
            events(content, "a.xlsx", **options)


@pytest.mark.parametrize(("content", "name"), [(CSV.encode(), "a.csv"), (b'{"n": 1}', "a.jsonl"), (b"n\n1\n", "-")])
def test_only_a_workbook_has_a_sheet_to_choose(content, name):
    with pytest.raises(UsageError, match=r"is not a workbook.*Leave out --sheet"):
        events(content, name, sheet="March")
    assert events(workbook(March=[["n"], [3]]), name, sheet="March") == [{"n": "3"}]


def test_what_cannot_be_read_whole_is_refused(monkeypatch):
    content = workbook(S=TABLE)
    with pytest.raises(UsageError, match="cell A2 has no saved result"):
        events(workbook(S=[["n"], ["=1+1"]]), "a.xlsx")
    with pytest.raises(UsageError, match="truncated"):
        events(content[:-100], "a.xlsx")
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1_000)
    with pytest.raises(UsageError, match="over the limit of 1,000 bytes once opened"):
        events(content, "a.xlsx")


def test_a_lookup_names_its_sheet(tmp_path):
    (tmp_path / "shops.xlsx").write_bytes(
        workbook(Old=[["id", "town"], [1, "Oslo"]], New=[["id", "town"], [1, "Rome"]])
    )
    (tmp_path / "pipeline.yaml").write_text(
        "name: sales\ncolumns: {shop: INT64}\n"
        "lookups: {shops: {file: shops.xlsx, sheet: New, match: {shop: id}, take: {town: town}}}"
    )
    assert Pipeline(tmp_path / "pipeline.yaml").check([{"shop": 1}]).rows == [{"shop": 1, "town": "Rome"}]
