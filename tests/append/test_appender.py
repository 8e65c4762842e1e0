import itertools
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pytest
from google.cloud.bigquery_storage_v1 import types

from headrace.consumer.append import REQUEST_BYTES, appender, call
from headrace.errors import ServiceError
from headrace.schema import JSON_MARK
from headrace.services import backoff
from tests.faults.proxy import Abort, AppendResponse, Code, error_reply, fail, in_turn, lose_reply


def rows(ids, text="private"):
    return pa.table({"id": list(ids), "text": [text] * len(ids)})


def refusing(bad, how):
    def fault(call):
        found = [row for row, id in enumerate(call.rows()["id"].to_pylist()) if id in bad]
        if not found:
            return call.forward()
        if how == "status":
            raise Abort(Code.INVALID_ARGUMENT, "cannot store private")
        named = {"named": found, "partly named": found[:1], "unnamed": []}[how]
        return error_reply(Code.INVALID_ARGUMENT, "cannot store private", named)

    return fault


HOWS = ["named", "partly named", "unnamed", "status"]


def test_appends_share_one_routed_stream(target, tables, proxy):
    for start in (0, 3):
        assert appender(target, "events").append(pa.concat_tables([rows([start]), rows([start + 1, start + 2])])) == {}
    assert appender(target, "events").append(rows([1]).slice(0, 0)) == {}
    assert pa.concat_tables(tables.appends) == rows(range(6))
    [metadata] = proxy.streams
    routing = unquote(metadata["x-goog-request-params"])
    assert routing == "write_stream=projects/p/datasets/main/tables/events/streams/_default"


def test_a_large_batch_is_split_and_an_oversize_row_is_never_sent(target, tables, proxy):
    sizes = []
    proxy.fault = lambda call: sizes.append(len(call.request)) or call.forward()
    batch = [rows(range(12), "x" * 1_000_000), rows([12], "x" * REQUEST_BYTES), rows([13])]
    refused = appender(target, "events").append(pa.concat_tables(batch))
    assert list(refused) == [12] and "over the limit" in refused[12]
    assert tables.ids() == [*range(12), 13]
    assert len(sizes) == 3 and max(sizes) < 10_000_000


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("bad", [{0, 250, 499}, set(range(30))])
def test_only_the_bad_rows_are_refused(target, tables, proxy, caplog, how, bad):
    caplog.set_level(logging.DEBUG, "headrace")
    proxy.fault = refusing(bad, how)
    refused = appender(target, "events").append(rows(range(500)))
    assert refused == dict.fromkeys(bad, "refused by the warehouse: cannot store private")
    assert tables.ids() == sorted(set(range(500)) - bad)
    assert "could not be appended" in caplog.text and "private" not in caplog.text


@pytest.mark.parametrize("how", HOWS)
def test_bad_rows_with_no_good_neighbour_do_not_stop_the_stream(target, tables, proxy, how):
    proxy.fault = refusing(set(range(20)), how)
    assert list(appender(target, "events").append(rows([0]))) == [0]
    assert appender(target, "events").append(rows([100])) == {}
    assert list(appender(target, "events").append(rows(range(20)))) == list(range(20))
    assert set(tables.ids()) == {100}


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize(("before", "count"), [([], 12), ([100], 1), ([100], 12)])
def test_an_error_that_hits_every_row_is_an_outage(target, proxy, caplog, how, before, count):
    writer = appender(replace(target, patience_seconds=0.1), "events")
    writer.append(rows(before))
    proxy.fault = refusing(range(1000), how)
    with pytest.raises(ServiceError, match="refuses every row alike"):
        writer.append(rows(range(count)))
    assert "private" not in caplog.text


@pytest.mark.parametrize("count", [1, 3, 12])
def test_a_new_process_waits_out_a_fault_of_the_request_that_is_worded_anew_each_time(
    target, tables, proxy, monkeypatch, count
):
    numbers, waits = itertools.count(), []

    def fault(call):
        if len(waits) < 3:
            raise Abort(Code.INVALID_ARGUMENT, f"request {next(numbers)} is invalid")
        return call.forward()

    proxy.fault = fault
    monkeypatch.setattr(backoff, "listeners", [waits.append])
    assert appender(replace(target, patience_seconds=backoff.FOREVER), "events").append(rows(range(count))) == {}
    assert tables.ids() == list(range(count))


@pytest.mark.parametrize("calls", [1, 2, 3, 6, 9])
def test_an_unexplained_error_that_passes_costs_no_row(target, tables, proxy, calls):
    faults = [lambda call, n=n: error_reply(Code.INVALID_ARGUMENT, f"hiccup {n}") for n in range(calls)]
    proxy.fault = in_turn(*faults)
    assert appender(target, "events").append(rows(range(16))) == {}
    assert tables.ids() == list(range(16))


def coded_reply(call):
    reply = AppendResponse(error={"code": Code.INVALID_ARGUMENT.value[0], "message": "in other words"})
    reply.error.details.add().Pack(types.StorageError.pb()(code="SCHEMA_MISMATCH_EXTRA_FIELDS"))
    return reply.SerializeToString()


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (lambda call: error_reply(Code.PERMISSION_DENIED), "roles/bigquery.dataEditor"),
        (lambda call: error_reply(Code.NOT_FOUND), "headrace up"),
        (lambda call: error_reply(Code.INVALID_ARGUMENT, "a new wording"), "refuses any append: a new wording"),
        (coded_reply, "headrace up"),
    ],
)
def test_an_error_about_the_table_is_never_a_refusal(target, proxy, fault, advice):
    proxy.fault = fault
    with pytest.raises(ServiceError, match=advice):
        appender(replace(target, patience_seconds=0.1), "events").append(rows([1]))


def test_a_column_that_the_server_is_slow_to_see_is_waited_for(target, tables, proxy, monkeypatch):
    writer = appender(replace(target, patience_seconds=backoff.FOREVER), "events")
    writer.append(rows([0]))
    wider = rows([1]).append_column("note", [["new"]])
    waits = []

    def notice_on_the_third_wait(what):
        waits.append(what)
        if len(waits) == 3:
            tables.schemas["events"] = wider.schema

    monkeypatch.setattr(backoff, "listeners", [notice_on_the_third_wait])
    assert writer.append(wider) == {}
    assert tables.appends == [rows([0]), wider] and len(waits) == 3


def test_news_of_a_changed_schema_reconnects(target, tables, proxy):
    news = AppendResponse(updated_schema={"fields": [{"name": "id"}]}).SerializeToString()
    proxy.fault = in_turn(lambda call: call.forward() + news)
    for id in range(3):
        appender(target, "events").append(rows([id]))
    assert tables.ids() == [0, 1, 2] and len(proxy.streams) == 2


def test_an_idle_stream_that_the_server_closed_is_replaced(target, tables, proxy):
    proxy.idle_seconds = 0.2
    appender(target, "events").append(rows([0]))
    time.sleep(0.6)
    assert appender(target, "events").append(rows([1])) == {}
    assert tables.ids() == [0, 1] and len(proxy.streams) >= 2


def test_waits_grow_after_a_lost_reply_and_errors_of_both_kinds(target, tables, proxy, caplog):
    inside = [lambda call, code=code: error_reply(code) for code in (Code.INTERNAL, Code.RESOURCE_EXHAUSTED)]
    proxy.fault = in_turn(lose_reply, *inside, fail, fail)
    assert appender(replace(target, patience_seconds=backoff.FOREVER), "events").append(rows([7])) == {}
    assert tables.ids() == [7, 7]
    waits = [record.args[2] for record in caplog.records if record.name == "headrace.services.backoff"]
    assert len(waits) == 5 and waits == sorted(set(waits))


def test_a_stalled_append_is_cut_off_and_sent_again(target, tables, proxy, monkeypatch, caplog):
    def stall(call):
        while call.context.is_active():
            time.sleep(0.02)
        raise Abort()

    monkeypatch.setattr(call, "STALL_SECONDS", 1)
    proxy.fault = in_turn(stall)
    assert appender(replace(target, patience_seconds=backoff.FOREVER), "events").append(rows([1])) == {}
    assert set(tables.ids()) == {1} and "no answer in 1 s" in caplog.text


def test_each_thread_gets_the_answer_to_its_own_rows(target, tables, proxy):
    bad = {10 * n + n % 10 for n in range(40)}
    proxy.fault = refusing(bad, "named")
    with ThreadPoolExecutor(4) as pool:
        refused = list(
            pool.map(lambda n: appender(target, "events").append(rows(range(10 * n, 10 * n + 10))), range(40))
        )
    assert [list(each) for each in refused] == [[n % 10] for n in range(40)]
    assert tables.ids() == sorted(set(range(400)) - bad)


def test_json_travels_as_plain_text_at_any_depth(target, tables):
    marked = pa.field("j", pa.string(), metadata=JSON_MARK)
    schema = tables.schemas["events"] = pa.schema([marked, ("r", pa.list_(pa.struct([marked])))])
    sent = [{"j": "[1]", "r": [{"j": "2"}]}]
    assert appender(target, "events").append(pa.Table.from_pylist(sent, schema)) == {}
    [arrived] = tables.appends
    assert arrived.to_pylist() == sent and b"sqlType" not in arrived.schema.serialize().to_pybytes()
