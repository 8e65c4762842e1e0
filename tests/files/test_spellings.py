import pytest

from headrace.display import plain
from headrace.errors import UsageError
from headrace.producer.infer.preview import checked_decoder, preview
from headrace.spec import parse_spec
from tests.files.support import source

SPEC = "name: sales\ncolumns: {day: DATE, amount: NUMERIC, paid: BOOL}\n"


def rows(text, spec_text=SPEC):
    spec = parse_spec(spec_text)
    return plain(preview(spec, checked_decoder(spec), source(text, "a.csv"), "a.csv", 10).rows)


@pytest.mark.parametrize(
    "row",
    [
        "2024-03-25;-1234.5;true",
        "25.03.2024;-1.234,50;TRUE",
        "3/25/2024;($1,234.50);Yes",
        "25 Mar 2024;1234.50-;1",
        "March 25, 2024;\u22121\u00a0234,5;y",
        " 2024/03/25 ;-\uff11\uff12\uff13\uff14\uff0e\uff15; true ",
    ],
)
def test_a_row_as_people_type_it(row):
    assert rows(f"Day;AMOUNT;paid\n{row}\n") == [{"day": "2024-03-25", "amount": "-1234.5", "paid": True}]


@pytest.mark.parametrize("amount", ["-", "-5-", "5--", "(5-)"])
def test_a_number_has_one_sign(amount):
    assert rows(f"day;amount\n2024-03-25;{amount}\n") == []


def test_no_break_spaces_in_a_spec_are_named():
    with pytest.raises(UsageError, match="no-break spaces"):
        parse_spec(SPEC.replace("name: ", "name:\xa0").encode())
