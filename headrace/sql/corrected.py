"""The uses of SQL for which version 0.1 gave another answer than GoogleSQL's."""

import re

from headrace.sql.calls import Findings
from headrace.sql.review import Review

_NUMBER = "(INT64|FLOAT64|NUMERIC)"
_PLAIN_PART = "(YEAR|ISOYEAR|QUARTER|MONTH|ISOWEEK|DAY|DAYOFWEEK|DAYOFYEAR|HOUR|MINUTE|SECOND)"
#: The uses, as `Findings.used` names them, for which version 0.1 gave the reference evaluator's answer. Values at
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


def corrected_uses(review: Review) -> list[tuple[str, str]]:
    """Each use, after its key in the spec."""
    return [
        (key, use.removesuffix(" plain"))
        for key, found in review.items()
        if isinstance(found, Findings)
        for use in sorted(found.used)
        if not _ALWAYS_RIGHT.fullmatch(use)
    ]
