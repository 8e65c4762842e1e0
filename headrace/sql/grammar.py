"""The syntax that may run here. sqlglot's parser takes that of many dialects, so whatever is not listed is refused."""

import re

from sqlglot import TokenType, exp
from sqlglot.dialects.bigquery import BigQuery

from headrace import sql
from headrace.errors import QueryError

_QUERY = "with_ order limit offset"
_SET_OPERATION = f"{_QUERY} this expression distinct by_name"
#: Each clause, and the parts that it may have. The kinds of expression are those that `Scalars` translates.
_PARTS: dict[type, set[str]] = {
    kind: set(parts.split())
    for kind, parts in {
        exp.Select: f"{_QUERY} expressions kind distinct from_ joins where group having qualify windows",
        exp.Subquery: f"{_QUERY} this alias joins pivots",
        exp.Union: _SET_OPERATION,
        exp.Except: _SET_OPERATION,
        exp.Intersect: _SET_OPERATION,
        exp.With: "expressions recursive",
        exp.CTE: "this alias",
        exp.Table: "this db catalog alias joins pivots",
        exp.Join: "this on using side kind",
        exp.Unnest: "expressions alias offset explode_array",
        exp.Star: "except_ replace",
        exp.Distinct: "expressions",
        exp.Group: "expressions all",
        exp.Order: "this expressions",
        exp.Ordered: "this desc nulls_first",
        exp.Limit: "this expression",
        exp.Offset: "expression",
        exp.Window: "this partition_by order spec alias over",
        exp.WindowSpec: "kind start start_side end end_side",
        exp.Between: "this low high",
        exp.In: "this expressions query unnest",
        exp.Values: "expressions",
        exp.Insert: "this expression",
        exp.Update: "this expressions from_ where",
        exp.Delete: "this tables where",
        exp.Merge: "this using on whens",
        exp.TruncateTable: "expressions",
        exp.Create: "this kind replace exists expression properties",
        exp.Drop: "tables kind exists cascade restrict",
        exp.Alter: "this kind exists actions",
        exp.AlterColumn: "this dtype drop allow_null",
        exp.ColumnDef: "this kind constraints exists",
    }.items()
}
_KINDS = {
    exp.Join: ("", "INNER", "OUTER", "CROSS"),
    exp.WindowSpec: ("ROWS", "RANGE"),
    exp.Create: ("TABLE", "VIEW", "SCHEMA"),
    exp.Drop: ("TABLE", "VIEW", "SCHEMA", "COLUMN"),
    exp.Alter: ("TABLE",),
}
#: For a place in a clause, the kinds of node that may stand there.
_PLACES: dict[tuple[type, str], tuple[type, ...]] = {
    **dict.fromkeys(((exp.From, "this"), (exp.Join, "this")), (exp.Table, exp.Subquery, exp.Unnest)),
    **dict.fromkeys(((exp.Limit, "expression"), (exp.Offset, "expression")), (exp.Literal,)),
    **dict.fromkeys(((exp.WindowSpec, "start"), (exp.WindowSpec, "end")), (exp.Literal,)),
    (exp.Table, "this"): (exp.Identifier,),
    (exp.Subquery, "this"): (exp.Query, exp.Table),
    (exp.CTE, "this"): (exp.Query,),
    (exp.Select, "limit"): (exp.Limit,),
    (exp.Create, "expression"): (exp.Query,),
    (exp.Schema, "expressions"): (exp.ColumnDef, exp.Identifier),
    (exp.Alter, "actions"): (exp.ColumnDef, exp.Drop, exp.AlterRename, exp.RenameColumn, exp.AlterColumn),
    (exp.ColumnConstraint, "kind"): (exp.NotNullColumnConstraint, exp.DefaultColumnConstraint),
}
#: These change no result, and are left out.
_IGNORED = (exp.PartitionedByProperty, exp.ClusterProperty, exp.Property)
_TYPES = re.compile(
    "INT64|(SMALL|BIG|TINY|BYTE)?INT|INTEGER|FLOAT64|NUMERIC|DECIMAL|BOOL(EAN)?|STRING|BYTES|JSON|DATE|TIME|DATETIME"
    "|TIMESTAMP|INTERVAL|ARRAY|STRUCT"
)
RESERVED_WORDS = BigQuery.generator_class.RESERVED_KEYWORDS
_NO_NULL = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Add, exp.Sub, exp.Mul, exp.Div)
_QUOTED = {kind for kind in TokenType if kind.name.endswith("STRING")} | {TokenType.IDENTIFIER}
#: What leaves no trace in the tree. It is looked for in the statement's tokens, with a space before and after each.
_FOREIGN = re.compile(
    r"(?<= )(?!(?:[-+*/%~&|^<>=.,;()\[\]@]|[<>!]=|<>|=>|\|[|>]|<<|>>) )[^\w\s']+(?= )"
    r"|(?<= )(?:LIMIT \d+ ,|\d+ _\d+|\* EXCLUDE \(|ORDER BY ALL|IN \( \))(?= )"
    r"|\[ \](?<=(?:INT64|TRING) \[ \])|(?<= )INTERVAL '[^']*[A-Z]'(?= )"
)


def parsed(text: str) -> exp.Expr:
    """A statement or an expression, if its syntax is GoogleSQL that can be translated."""
    tree = sql.parse(text)
    words = (
        ("'A'" if token.text[-1:].isalpha() else "''") if token.token_type in _QUOTED else token.text.upper()
        for token in BigQuery().tokenize(text)
    )
    if found := _FOREIGN.search(f" {' '.join(words)} "):
        raise refusal(f"`{found[0]}`".replace("'A'", "with its unit in the quotes"))
    for options in list(tree.find_all(exp.Properties)):
        for each in (each for each in options.expressions if type(each) not in _IGNORED):
            raise unsupported(shown(each))
        (options.parent if isinstance(options.parent, exp.ColumnConstraint) else options).pop()
    for node in tree.walk():
        _check_shape(node)
        _check_rules(node)
    return tree


def _check_shape(node: exp.Expr) -> None:
    kind = type(node)
    if not isinstance(node, _PLACES.get((type(node.parent), str(node.arg_key)), exp.Expr)):
        raise unsupported(shown(node))
    for key, part in node.args.items():
        if part and kind in _PARTS and key not in _PARTS[kind]:
            raise unsupported(f"{key.strip('_').upper()} in {shown(node)}")
    if kind in _KINDS and node.text("kind").upper() not in _KINDS[kind]:
        raise unsupported(f"{node.key.upper()} {node.text('kind').upper()}")
    if not _TYPES.fullmatch(name := node.meta_get("type_name", "INT64")):
        hint = " Use NUMERIC, or a STRING, which keeps every digit." * name.startswith("BIG")
        raise QueryError(f"{unsupported(f'the type {name}')}{hint}")


def _check_rules(node: exp.Expr) -> None:
    parent = node.parent
    if isinstance(node, exp.Identifier) and not node.quoted and node.name.lower() in RESERVED_WORDS:
        after_dot = isinstance(parent, exp.Column | exp.Table) and parent.parts[0] is not node
        if not (after_dot or isinstance(parent, exp.Dot)):
            raise QueryError(f"BigQuery would refuse the keyword {node.name} as a name. Write it as `{node.name}`.")
    elif isinstance(node, exp.Update | exp.Delete) and not parent and not node.args.get("where"):
        raise QueryError(f"BigQuery would refuse {node.key.upper()} without WHERE. For all rows, write WHERE TRUE.")
    elif isinstance(node, exp.Join) and node.meta_get("needs_condition") and not isinstance(node.this, exp.Unnest):
        if not (node.args.get("on") or node.args.get("using")):
            raise refusal("a JOIN without ON or USING")
    elif isinstance(node, exp.Null) and isinstance(parent, _NO_NULL) and not isinstance(parent.parent, exp.Update):
        raise refusal(f"the literal NULL in {shown(parent)}", "Use IS NULL, or CAST(NULL AS a type).")
    elif isinstance(node, exp.Limit | exp.Offset) and not node.expression.is_int:
        raise refusal(f"{shown(node.expression)} as a number of rows")
    elif isinstance(node, exp.Where | exp.Group) and isinstance(parent, exp.Select) and not parent.args.get("from_"):
        raise refusal(f"{node.key.upper()} in a SELECT without FROM")
    elif isinstance(node, exp.TableAlias) and node.columns and not isinstance(parent, exp.Unnest):
        raise refusal(f"a list of columns after the name {node.name}")
    elif isinstance(node, exp.DataTypeParam) and node.find_ancestor(exp.Cast):
        raise refusal("a type with parameters in a CAST")
    elif isinstance(node, exp.Select) and (
        not node.expressions or (node.args.get("offset") and not node.args.get("limit"))
    ):
        raise refusal("OFFSET without LIMIT" if node.expressions else "a SELECT with no columns")
    elif isinstance(node, exp.Drop | exp.TruncateTable) and len(list(node.find_all(exp.Table))) > 1:
        raise refusal(f"{shown(node)}, which names several tables")
    elif isinstance(node, exp.SetOperation) and _operator(node) != (_operator(node.this) or _operator(node)):
        raise refusal("different set operations without parentheses")


def _operator(node: exp.Expr) -> tuple[str, object] | None:
    return (node.key, node.args.get("distinct")) if isinstance(node, exp.SetOperation) else None


def shown(node: exp.Expr) -> str:
    text = node.sql("bigquery", comments=False)
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def refusal(what: str, hint: str = "Mend it.") -> QueryError:
    return QueryError(f"BigQuery would refuse {what}. {hint}")


def unsupported(what: str) -> QueryError:
    """For what BigQuery itself may well run."""
    return QueryError(f"{what} is not supported here, or is not GoogleSQL. docs/sql.md says what runs.")
