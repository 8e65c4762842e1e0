"""GoogleSQL's own analyzer and reference evaluator, from the WebAssembly build in the `zetasql` package.

`make test-sql` installs it. The package's client is not used, because it copies memory a byte at a time.
"""

import ctypes
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import wasmtime
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import options_pb2, type_pb2

from headrace.sql import values

#: The parts of the language that BigQuery has. The evaluator has others, such as the ordering of arrays.
FEATURES = """
    ANALYTIC_FUNCTIONS GROUP_BY_ROLLUP NUMERIC_TYPE BIGNUMERIC_TYPE NAMED_ARGUMENTS JSON_TYPE JSON_ARRAY_FUNCTIONS
    JSON_VALUE_EXTRACTION_FUNCTIONS JSON_LAX_VALUE_EXTRACTION_FUNCTIONS JSON_CONSTRUCTOR_FUNCTIONS JSON_KEYS_FUNCTION
    JSON_MUTATOR_FUNCTIONS ENABLE_CONSTANT_EXPRESSION_IN_JSON_PATH INTERVAL_TYPE TIME_BUCKET_FUNCTIONS CBRT_FUNCTIONS
    INVERSE_TRIG_FUNCTIONS ROUND_WITH_ROUNDING_MODE WITH_ON_SUBQUERY SELECT_STAR_EXCEPT_REPLACE ORDER_BY_IN_AGGREGATE
    LIMIT_IN_AGGREGATE HAVING_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_ANALYTIC NULL_HANDLING_MODIFIER_IN_AGGREGATE
    CIVIL_TIME SAFE_FUNCTION_CALL GROUP_BY_STRUCT GROUP_BY_ARRAY WEEK_WITH_WEEKDAY NULLS_FIRST_LAST_IN_ORDER_BY
    ALLOW_DASHES_IN_TABLE_NAME CONCAT_MIXED_TYPES WITH_RECURSIVE DECIMAL_ALIAS ALLOW_REGEXP_EXTRACT_OPTIONALS
    DATE_TIME_CONSTRUCTORS DATE_ARITHMETICS ADDITIONAL_STRING_FUNCTIONS EXTENDED_DATE_TIME_SIGNATURES PIVOT UNPIVOT
    IS_DISTINCT FORMAT_IN_CAST QUALIFY LIKE_ANY_SOME_ALL BARE_ARRAY_ACCESS GROUPING_BUILTIN GROUPING_SETS GROUP_BY_ALL
    OMIT_INSERT_COLUMN_LIST DML_UPDATE_WITH_JOIN ALIASES_FOR_STRING_AND_DATE_FUNCTIONS ENFORCE_CONDITIONAL_EVALUATION
    OPT_IN_NEW_BEHAVIOR_NOT_LIKE_ANY_SOME_ALL CREATE_TABLE_PARTITION_BY CREATE_TABLE_CLUSTER_BY PARAMETERIZED_TYPES
    LIKE_ANY_SOME_ALL_ARRAY
"""
LANGUAGE = {
    "product_mode": options_pb2.PRODUCT_EXTERNAL,
    "enabled_language_features": [options_pb2.LanguageFeature.Value(f"FEATURE_{name}") for name in FEATURES.split()],
    "reserved_keywords": ["QUALIFY"],
}
OPTIONS = {"language_options": LANGUAGE, "default_timezone": "UTC"}
BUILTINS = {"builtin_function_options": {"language_options": LANGUAGE}}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT = Context(prec=50)


class Refused(Exception):
    pass


@cache
def _instance():
    config = wasmtime.Config()
    config.shared_memory = True
    engine = wasmtime.Engine(config)
    versions = "-".join(map(metadata.version, ("zetasql", "wasmtime")))
    compiled = Path(sys.prefix) / f"zetasql-{versions}.cwasm"  # Compiling takes 40 seconds.
    if not compiled.exists():
        compiled.write_bytes(wasmtime.Module.from_file(engine, get_wasm_path()).serialize())
    wasi = wasmtime.WasiConfig()
    wasi.preopen_dir(str(resources.files("tzdata") / "zoneinfo"), "/usr/share/zoneinfo")
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(wasi)
    linker.define_wasi()
    exports = linker.instantiate(store, wasmtime.Module.deserialize_file(engine, str(compiled))).exports(store)
    exports["_initialize"](store)
    return store, exports


def _call(method, request, reply_type):
    store, exports = _instance()

    def read(address, size):
        return ctypes.string_at(ctypes.addressof(exports["memory"].data_ptr().contents) + address, size)

    data = request.SerializeToString()
    address = exports["wasm_malloc"](store, len(data) + 8)
    ctypes.memmove(ctypes.addressof(exports["memory"].data_ptr().contents) + address + 8, data, len(data))
    reply = exports[f"ZetaSqlLocalService_{method}"](store, address + 8, len(data), address)
    size = int.from_bytes(read(address, 4), "little")
    exports["wasm_free"](store, address)
    if not reply:
        error = read(exports["wasm_get_last_error"](store), exports["wasm_get_last_error_size"](store))
        raise Refused(error.decode(errors="replace"))
    content = read(reply, size)
    exports["wasm_free"](store, reply)
    return reply_type.FromString(content)


def _type(kind):
    if kind.name == "ARRAY":
        return {"type_kind": "TYPE_ARRAY", "array_type": {"element_type": _type(kind.item)}}
    if kind.name == "STRUCT":
        fields = [{"field_name": name, "field_type": _type(child)} for name, child in kind.fields]
        return {"type_kind": "TYPE_STRUCT", "struct_type": {"field": fields}}
    return {"type_kind": f"TYPE_{str(kind).replace('FLOAT64', 'DOUBLE')}"}


def _type_of(message):
    if message.HasField("array_type"):
        return values.array(_type_of(message.array_type.element_type))
    if message.HasField("struct_type"):
        return values.struct((field.field_name, _type_of(field.field_type)) for field in message.struct_type.field)
    return values.Type(type_pb2.TypeKind.Name(message.type_kind).removeprefix("TYPE_").replace("DOUBLE", "FLOAT64"))


def _packed(clock):
    return clock.hour << 12 | clock.minute << 6 | clock.second


def _message(kind, value):
    if value is None:
        return {}
    match kind.name:
        case "ARRAY":
            return {"array_value": {"element": [_message(kind.item, item) for item in value]}}
        case "STRUCT":
            return {"struct_value": {"field": [_message(child, value[name]) for name, child in kind.fields]}}
        case "NUMERIC":
            value = int(value.scaleb(9, _EXACT)).to_bytes(16, "little", signed=True)
        case "DATE":
            value = (value - _EPOCH.date()).days
        case "TIMESTAMP":
            value = {"seconds": (value - _EPOCH) // timedelta(seconds=1), "nanos": value.microsecond * 1000}
        case "TIME":
            value = _packed(value) << 30 | value.microsecond * 1000
        case "DATETIME":
            seconds = value.year << 26 | value.month << 22 | value.day << 17 | _packed(value)
            value = {"bit_field_datetime_seconds": seconds, "nanos": value.microsecond * 1000}
    return {f"{kind.name.replace('FLOAT64', 'double').lower()}_value": value}


def _clock(seconds, nanos):
    return time(seconds >> 12 & 31, seconds >> 6 & 63, seconds & 63, nanos // 1000)


def _value(message):
    if not (field := message.WhichOneof("value")):
        return None
    value = getattr(message, field)
    match field.removesuffix("_value"):
        case "array":
            return list(map(_value, value.element))
        case "struct":
            return list(map(_value, value.field))
        case "numeric":
            return Decimal(int.from_bytes(value, "little", signed=True)).scaleb(-9, _EXACT)
        case "date":
            return _EPOCH.date() + timedelta(value)
        case "timestamp":
            return value.ToDatetime()
        case "time":
            return _clock(value >> 30, value % 2**30)
        case "datetime":
            bits = value.bit_field_datetime_seconds
            return datetime.combine(date(bits >> 26, bits >> 22 & 15, bits >> 17 & 31), _clock(bits, value.nanos))
    return value


def _named(types):
    return [{"name": name, "type": _type(kind)} for name, kind in types.items()]


@cache
def _builtins():
    request = service.RegisterCatalogRequest(simple_catalog=BUILTINS)
    return _call("RegisterCatalog", request, service.RegisterResponse).registered_id


def evaluate(expression, rows):
    """The expression's type, and its value or a Refused for each row. Raises Refused if it is not valid."""
    types = {field.name: values.of_field(field) for field in rows.schema}
    options = OPTIONS | {"expression_columns": _named(types)}
    request = service.PrepareRequest(sql=expression, options=options, registered_catalog_id=_builtins())
    prepared = _call("Prepare", request, service.PrepareResponse).prepared
    results = []
    for row in rows.to_pylist():
        columns = [{"name": name, "value": _message(types[name], value)} for name, value in row.items()]
        request = service.EvaluateRequest(prepared_expression_id=prepared.prepared_expression_id, columns=columns)
        try:
            results.append(_value(_call("Evaluate", request, service.EvaluateResponse).value))
        except Refused as error:
            results.append(error)
    return _type_of(prepared.output_type), results


def query(sql):
    """The types of a query's columns, and its rows."""
    request = service.EvaluateQueryRequest(sql=sql, options=OPTIONS, registered_catalog_id=_builtins())
    reply = _call("EvaluateQuery", request, service.EvaluateQueryResponse)
    rows = [list(map(_value, row.cell)) for row in reply.content.table_data.row]
    return values.struct(
        (column.name.removeprefix("$"), _type_of(column.type)) for column in reply.prepared.columns
    ), rows


def analyze(statement, tables, parameters):
    """Raises Refused unless the statement is valid. `tables` has the columns' types, by the parts of each name."""
    catalog = {"table": [], "catalog": []}
    for name, columns in tables.items():
        *folders, last = name
        inner = catalog
        for folder in folders:
            if folder not in [each["name"] for each in inner["catalog"]]:
                inner["catalog"].append({"name": folder, "table": [], "catalog": []})
            inner = next(each for each in inner["catalog"] if each["name"] == folder)
        inner["table"].append(
            {"name": last, "column": [each | {"is_writable_column": True} for each in _named(columns)]}
        )
    # Naming no kind of statement would allow queries alone.
    kinds = service.AnalyzeRequest().options.language_options.DESCRIPTOR.fields_by_name["supported_statement_kinds"]
    every = [kind.number for kind in kinds.enum_type.values if kind.name.endswith("_STMT")]
    options = OPTIONS | {
        "query_parameters": _named(parameters),
        "language_options": LANGUAGE | {"supported_statement_kinds": every},
    }
    request = service.AnalyzeRequest(sql_statement=statement, options=options, simple_catalog=catalog | BUILTINS)
    _call("Analyze", request, service.AnalyzeResponse)
