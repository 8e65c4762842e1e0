import csv
import gzip
import io
import json
import random

import pytest

from headrace import limits, messages
from headrace.errors import UsageError
from headrace.files import blocks
from headrace.files.plain_rows import PlainRows
from tests.files.support import batches, data, events

CLEAN = 'id,name,price\n1,Zoë,1.5\n2,"Lee, Ann",20\n'
ROWS = [{"id": "1", "name": "Zoë", "price": "1.5"}, {"id": "2", "name": "Lee, Ann", "price": "20"}]
SAVED = {
    "semicolons": "id;name;price\n1;Zoë;1.5\n2;Lee, Ann;20\n",
    "tabs": "id\tname\tprice\n1\tZoë\t1.5\n2\tLee, Ann\t20\n",
    "pipes": "id|name|price\n1|Zoë|1.5\n2|Lee, Ann|20\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "all quoted": '"id","name","price"\n"1","Zoë","1.5"\n"2","Lee, Ann","20"\n',
    "spaces after commas": 'id, name, price\n1,  Zoë, 1.5  \n2, "Lee, Ann", 20\n',
    "spaces in the rows only": 'id,name,price\n1, Zoë, 1.5\n2, "Lee, Ann", 20\n',
    "aligned": 'id , name       , price\n1  , Zoë        , 1.5\n2  , "Lee, Ann" ,  20\n',
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Sales\n" + CLEAN,
    "title with a comma": "Sales, March\nExported,2024-03-01\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title over semicolons": "Sales, March\nid;name;price\n1;Zoë;1.5\n2;Lee, Ann;20\n",
    "comments": "# made by a, b, c\n" + CLEAN,
    "sep line": "sep=:\nid:name:price\n1:Zoë:1.5\n2:Lee, Ann:20\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty first column": ',id,name,price\n,1,Zoë,1.5\n,2,"Lee, Ann",20\n',
    "separator ends each row": 'id,name,price\n1,Zoë,1.5,\n2,"Lee, Ann",20,\n',
    "separator ends the header": CLEAN.replace("price", "price,"),
    "joined files": 'id,name,price\n1,Zoë,1.5\n\ufeffid,name,price\n2,"Lee, Ann",20\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "joined gzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()) + b"\0\0",
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_same_bytes(saved):
    assert events(SAVED[saved]) == ROWS
    assert data(SAVED[saved], "-") == data(CLEAN, "a.csv")


def test_a_clean_files_own_spaces_are_data():
    assert events("a,b,c\n1, MUG ,x \n2,CUP, y\n") == [
        {"a": "1", "b": " MUG ", "c": "x "},
        {"a": "2", "b": "CUP", "c": " y"},
    ]
    assert events('a, b\n1, " x "\n') == [{"a": "1", "b": " x "}]


def test_decimal_commas_do_not_pass_for_separators():
    assert events("a;b\n1,5;2,5\n3,5;4,5\n") == [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4,5"}]


def test_two_separators_that_fit_need_the_flag():
    text = "name;price, EUR\nmug;1,5\n"
    with pytest.raises(UsageError, match=r"ambiguous.*--delimiter ';'"):
        events(text)
    assert events(text, delimiter=";") == [{"name": "mug", "price, EUR": "1,5"}]


def test_short_and_long_rows_carry_their_text_and_true_line():
    text = 'Title\n\na,b,c\n1,"x\ny",3\n4,5\n\n6,7,8,\n9,10,11\n1,2,3\n'
    assert events(text)[:4] == [
        {"a": "1", "b": "x\ny", "c": "3"},
        "wrong number of fields (line 6: 2, header has 3)",
        "wrong number of fields (line 8: 4, header has 3)",
        {"a": "9", "b": "10", "c": "11"},
    ]
    assert data(text, "a.csv")[1] == b"4,5"


@pytest.mark.parametrize("row", ["1,Lee,Ann", "1"])
def test_a_header_over_bad_rows_is_not_taken_for_a_title(row):
    found = events(f"id,name\n{row}\n{row}\n{row}\n")
    assert [problem.partition(":")[0] for problem in found] == [f"wrong number of fields (line {n}" for n in (2, 3, 4)]


@pytest.mark.parametrize("last", ["z", '"z"'])
def test_an_unclosed_quote_costs_one_row(last):
    assert events(f'a,b\n1,"x\n2,5" nail\n3,{last}\n') == [
        "unclosed or misplaced quote (line 2)",
        {"a": "2", "b": '5" nail'},
        {"a": "3", "b": "z"},
    ]


def test_an_unclosed_quote_does_not_hold_the_rest_of_a_large_file(monkeypatch):
    monkeypatch.setattr(blocks, "SIZE", 100)
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 300)
    found = events('a,b\n0,x\n1,"x\n' + "2,y\n" * 500)
    assert found[1:] == ["unclosed or misplaced quote (line 3)"] + [{"a": "2", "b": "y"}] * 500


def test_a_header_with_an_unclosed_quote_is_refused():
    with pytest.raises(UsageError, match="line 1: the header has a quote"):
        events('a,"b\nx,y\nz,w\n')


def test_repeated_and_empty_names_lose_no_value(caplog):
    assert events(",a,a,a_2,\n0,1,2,3,\n1,1,2,3,x\n") == [
        {"column_1": "0", "a": "1", "a_3": "2", "a_2": "3"},
        {"column_1": "1", "a": "1", "a_3": "2", "a_2": "3", "column_5": "x"},
    ]
    assert "names 'a' twice" in caplog.text


def test_a_name_may_hold_anything():
    assert events('"a\nb",c\\d,"e""",\n1,2,3,\n') == [{"a\nb": "1", "c\\d": "2", 'e"': "3"}]


@pytest.mark.parametrize("seed", range(30))
def test_what_the_csv_module_writes_is_read_back_across_blocks(seed, monkeypatch):
    monkeypatch.setattr(blocks, "SIZE", 64)
    rng = random.Random(seed)
    pieces = ["a", "é", '"', ",", ";", "\n", "\r\n", " ", "\\", "\t", "\u2028"]
    rows = [[str(n), *("".join(rng.choices(pieces, k=rng.randrange(6))) for _ in "bc")] for n in range(60)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    writer.writerows([list("abc"), *rows])
    assert events(text.getvalue()) == [dict(zip("abc", row, strict=True)) for row in rows]


def test_a_long_field_is_read():
    assert events(f'a,b\n1,"{"x" * 200_000}"\n') == [{"a": "1", "b": "x" * 200_000}]


def test_batches_stay_within_their_limits_as_rows_grow():
    found = batches(f"{'n' * 2_000},b\n" + "1,2\n" * 10_000) + batches("a\n" + "1\n" * 30_000)
    assert sum(map(len, found)) == 40_000
    assert max(map(len, found)) == messages.BATCH_MESSAGES
    assert max(messages.row_bytes(batch).sum() for batch in found) <= messages.BATCH_BYTES
    assert json.loads(found[-1]["data"][-1].as_py()) == {"a": "1"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(encoding):
    with pytest.raises(UsageError, match="--encoding"):
        events(CLEAN.encode(encoding))
    assert events(CLEAN.encode(encoding), encoding=encoding) == ROWS


@pytest.mark.parametrize("options", [{"encoding": "klingon"}, {"encoding": "hex"}, {"delimiter": ";;"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        events(CLEAN, **options)


@pytest.mark.parametrize("above", ["", "\n", "sep=,\n"])
def test_a_table_with_no_header_keeps_its_first_row(above):
    assert events(above + '1,,\n2,"Lee, Ann",20\n3\n', header_row=0) == [
        {"column_1": "1", "column_2": "", "column_3": ""},
        {"column_1": "2", "column_2": "Lee, Ann", "column_3": "20"},
        f"wrong number of fields (line {3 + above.count(chr(10))}: 1, header has 3)",
    ]


@pytest.mark.parametrize("titles", [0, 1, 40])
def test_a_named_header_row_overrides_the_guess(titles, monkeypatch):
    monkeypatch.setattr(blocks, "SIZE", 64)
    text = 'Sales;"March;final\n' * titles + CLEAN + "3\n"
    assert events(text, header_row=titles + 1) == [
        *ROWS,
        f"wrong number of fields (line {titles + 4}: 1, header has 3)",
    ]


def test_a_named_header_row_is_never_taken_for_a_title():
    assert events("# id,name\nx,y\n1,Ann\n", header_row=1)[0] == {"# id": "x", "name": "y"}


@pytest.mark.parametrize("line", [-1, 2, 6, 10**30])
def test_a_header_row_that_holds_no_header_is_refused(line):
    with pytest.raises(UsageError, match="--header-row"):
        events("Sales\n,,\n" + CLEAN, header_row=line)


def test_plain_blocks_give_the_same_bytes_in_bulk_as_row_by_row(monkeypatch):
    noise, in_bulk, bulk = random.Random(5), [], PlainRows.objects
    odd = ["", " ", "\ufeff", "id", '"', '"a\nb"', "\\", "\t", "\r", "\x00", "\x7f", "\u2028", "é,", "\n", ";"]

    def counted(self, block):
        in_bulk.append(found := bulk(self, block))
        return found

    def read(content):
        return [row for batch in batches(content, delimiter=separator) for row in batch.to_pylist()]

    monkeypatch.setattr(blocks, "SIZE", 120)
    for _ in range(150):
        separator, end = noise.choice(",;\t"), noise.choice(["\n", "\r\n"])
        cells = [noise.choice(odd) if noise.random() < 0.02 else f"é{noise.randrange(99)}" for _ in range(120)]
        rows = [["id", "na me", "größe"], *([*cells[at : at + 2], str(at)] for at in range(0, 120, 2))]
        content = noise.choice(["", f"Sales{end}"]) + end.join(map(separator.join, rows)) + noise.choice(["", end])
        monkeypatch.setattr(PlainRows, "objects", counted)
        found = read(content)
        monkeypatch.setattr(PlainRows, "objects", lambda *_: None)
        assert found == read(content), content
    assert 0.1 < in_bulk.count(None) / len(in_bulk) < 0.8


@pytest.mark.parametrize("title", ["Monthly report,North,Draft", "Total sales,Printed date,2024-03-05", "Q1,Q1,Q1"])
def test_a_title_as_wide_as_the_header_is_skipped(title):
    assert events(f"{title}\nshop,sold,returned\nA,1,2\n") == [{"shop": "A", "sold": "1", "returned": "2"}]


def test_a_plain_header_over_a_row_of_words_is_no_title():
    assert events("a,b,c\nitem,status,x\nfoo,bar,1\n")[0] == {"a": "item", "b": "status", "c": "x"}
