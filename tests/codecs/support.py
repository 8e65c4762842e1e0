import json
from decimal import Decimal

from headrace.codecs import codec_for
from headrace.spec import parse_spec
from tests.support.project import encoded

AS_JSON = {"googclient_schemaencoding": "JSON"}


def codec(schemas, settings="", type="shop.Event"):
    """`schemas` is one file's contents, or those of each revision."""
    files = {f"{key}.schema": value for key, value in schemas.items()} if isinstance(schemas, dict) else {"s": schemas}
    named = {key: f"{key}.schema" for key in schemas} if isinstance(schemas, dict) else "s"
    is_avro = next(iter(files.values()))[:1] in b'{["'
    message = {"format": "avro", "schema": named} if is_avro else {"format": "protobuf", "schema": named, "type": type}
    return codec_for(
        parse_spec(f"name: events\ncolumns: {{id: STRING}}\nmessage: {json.dumps(message)}\n{settings}"), files
    )


def read(made, body, attributes=None):
    """The body's JSON with exact numbers, or the reason that it has none."""
    [result] = made.to_json([body], [json.dumps(attributes) if attributes else None])
    return result if isinstance(result, str) else json.loads(result, parse_float=Decimal)


def round_trip(made, event, attributes=None):
    return read(made, *made.from_json(encoded(event), attributes))
