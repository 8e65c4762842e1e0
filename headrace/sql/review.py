"""What a spec's SQL calls for: warnings from `check`, and a rebuild of rows that the first release computed wrongly."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date

import pyarrow as pa

from headrace import limits, schema
from headrace.errors import QueryError
from headrace.spec import Spec
from headrace.sql import rows, statements
from headrace.sql.calls import Findings

_NUMBER = "(INT64|FLOAT64|NUMERIC)"
_PLAIN_PART = "(YEAR|ISOYEAR|QUARTER|MONTH|ISOWEEK|DAY|DAYOFWEEK|DAYOFYEAR|HOUR|MINUTE|SECOND)"
#: The uses, as `Findings.used` names them, for which the first release gave the reference evaluator's answer. Values at
#: the very end of a type's range are left out of account. Any other use is a correction.
_ALWAYS_RIGHT = re.compile(
    "|".join(
        [
            r"(=|!=|<|<=|>|>=|BETWEEN|IN|IN UNNEST|IS (NOT )?DISTINCT FROM)\((?!STRUCT).*",
            r"(IS|IS NULL|AND|OR|NOT|IF|IFNULL|COALESCE|NULLIF|GREATEST|LEAST)\(.*",
            rf"([-+*/]|SAFE_DIVIDE|DIV|MOD|ABS|ROUND|CEIL|CEILING|FLOOR|TRUNC)\({_NUMBER}(, {_NUMBER})?\)",
            r"(LENGTH|CHAR_LENGTH|CHARACTER_LENGTH|CONCAT|\|\||STARTS_WITH|ENDS_WITH|STRPOS|REPLACE|REGEXP_CONTAINS)\(.*",
            r"(MD5|SHA1|SHA256|TO_HEX|TO_BASE64|ARRAY_LENGTH|ARRAY_REVERSE)\(.*",
            r"[LR]?TRIM\(STRING, STRING\).*|SPLIT\(STRING\)|LIKE\(STRING, STRING\) plain",
            r"CAST AS (FLOAT64|NUMERIC|BOOL|STRING)\(INT64\)|CAST AS (FLOAT64|INT64)\(NUMERIC\)",
            r"CAST AS (INT64|STRING)\(BOOL\)|CAST AS STRING\(DATE\)",
            r"CAST AS (DATE|DATETIME|TIME|TIMESTAMP|NUMERIC)\(STRING\) plain",
            r"(CAST AS )?(DATE|DATETIME|TIMESTAMP)\((DATE|DATETIME|TIMESTAMP|INT64(, INT64)+|DATE, TIME)\)",
            r"DATE\(TIMESTAMP, STRING\) plain|UNIX_(DATE|MICROS)\(.*|TIMESTAMP_SECONDS\(.*",
            r"(DATE|DATETIME|TIME|TIMESTAMP)_DIFF\(.*|(DATETIME|TIMESTAMP)_(ADD|SUB)\(.*|[-+]\(TIMESTAMP, INT64, .*",
            rf"(DATETIME|TIMESTAMP)_TRUNC\(\w+, \w+\)|EXTRACT\({_PLAIN_PART}, (?!INTERVAL)\w+\)",
            r"(COUNT|SUM|AVG|MIN|MAX|ANY_VALUE|LOGICAL_AND|LOGICAL_OR|STDDEV\w*|VAR\w*)\(.*",
            r"(ROW_NUMBER|RANK|DENSE_RANK|NTILE|LAG|LEAD|FIRST_VALUE|LAST_VALUE)\(.*|EXISTS subquery over UNNEST",
        ]
    )
)

#: What each piece of SQL showed, by its key in the spec. A query that cannot be translated has the error.
Review = dict[str, Findings | QueryError]


def of_columns(spec: Spec, names: Iterable[str]) -> Review:
    """The `expr` of each of these columns that has one."""
    computed = [name for name in names if spec.columns[name].expr]
    columns = pa.schema(schema.field(*column) for column in spec.columns.items() if computed)
    return {
        f"columns.{name}.expr": _of_row(str(spec.columns[name].expr), columns, spec.columns[name].type)
        for name in computed
    }


def of_rows(spec: Spec, columns: pa.Schema) -> Review:
    """Every `expr`, `where` and rule. `columns` includes those of the lookups."""
    conditions = {"where": spec.where} | {f"rules.{name}": rule for name, rule in spec.rules.items()}
    return of_columns(spec, spec.columns) | {key: _of_row(sql, columns) for key, sql in conditions.items() if sql}


def _of_row(sql: str, columns: pa.Schema, column_type: str | None = None) -> Findings | QueryError:
    try:
        return rows.translate(sql, columns, column_type, limits.SQL_SUBQUERY_BYTES).findings
    except QueryError as error:
        return error


def of_queries(spec: Spec, tables: Mapping[str, pa.Schema], views: bool = False) -> Review:
    """Every report and check, and perhaps every view.

    `tables` has the columns of the tables that are known without a warehouse.
    """
    queries = {f"reports.{name}": sql for name, sql in spec.report_queries.items()}
    queries |= {f"checks.sql.{name}": sql for name, sql in spec.checks.sql.items()}
    queries |= {f"views.{name}": sql for name, sql in spec.views.items() if views}
    known = {name.lower(): columns for name, columns in tables.items()}
    review: Review = {}
    for key, sql in queries.items():
        try:
            review[key] = statements.findings_of(sql, lambda name: known.get(name.lower()), {"run_date": date.min})
        except QueryError as error:
            review[key] = error
    return review


def refuse_mistakes(review: Review, local_only: bool) -> None:
    """A query that is only not supported here may run on BigQuery, so it is no mistake unless `local_only`."""
    for key, found in review.items():
        if isinstance(found, QueryError) and (local_only or " supported" not in str(found)):
            raise QueryError(f"{key}: {found}")


def warnings(review: Review) -> Iterator[str]:
    for key, found in review.items():
        if isinstance(found, QueryError):
            yield f"{key} cannot run on the local warehouse: {found}"
            continue
        for what in sorted(found.refused):
            yield f"{key}: {statements.refusal(what)}"
        for what in sorted(found.untested):
            yield f"{key}: {what} is not covered by the tests against GoogleSQL, and may differ from BigQuery's."


def corrections(review: Review) -> list[str]:
    """The uses whose results can differ from the first release's. They are part of a plan's fingerprint."""
    return [
        f"{key}: this release corrects {use.removesuffix(' plain')}"
        for key, found in review.items()
        if isinstance(found, Findings)
        for use in sorted(found.used)
        if not _ALWAYS_RIGHT.fullmatch(use)
    ]
