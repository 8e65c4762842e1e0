"""sqlglot's parser for BigQuery, changed to keep each call as it was written.

The stock parser turns a call into a node of its own, and in doing so rewrites formats and drops some arguments.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.parsers.bigquery import BigQueryParser

#: The calls that have a syntax of their own, beyond a list of arguments.
_SPECIAL = ("ARRAY", "CAST", "SAFE_CAST")
#: The place of the argument that is a word such as DAY or NFC, and not a column.
_WORD_AT = {
    **{f"{kind}_DIFF": 2 for kind in ("DATE", "DATETIME", "TIME", "TIMESTAMP")},
    **{f"{kind}_TRUNC": 1 for kind in ("DATE", "DATETIME", "TIME", "TIMESTAMP")},
    **dict.fromkeys(("LAST_DAY", "NORMALIZE", "NORMALIZE_AND_CASEFOLD"), 1),
}
#: From the loosest to the tightest. The stock parser gives them all one precedence.
_BITWISE = (exp.BitwiseOr, exp.BitwiseXor, exp.BitwiseAnd)


def _with_word(name: str, place: int) -> Callable[[list[exp.Expr]], exp.Expr]:
    def build(arguments: list[exp.Expr]) -> exp.Expr:
        if len(arguments) > place and isinstance(arguments[place], exp.Column | exp.Anonymous):
            arguments[place] = exp.Var(this=arguments[place].sql("bigquery").upper())
        return exp.Anonymous(this=name, expressions=arguments)

    return build


def _tightness(node: exp.Expr) -> int:
    return _BITWISE.index(type(node)) if isinstance(node, _BITWISE) else len(_BITWISE)


def _regrouped(node: exp.Expr) -> exp.Expr:
    """`a | b & c`, which was read as `(a | b) & c`, as `a | (b & c)`."""
    if not isinstance(node, (*_BITWISE, exp.BitwiseLeftShift, exp.BitwiseRightShift)):
        return node
    left = _regrouped(node.this)
    if _tightness(left) >= _tightness(node):
        node.set("this", left)
        return node
    node.set("this", left.expression)
    left.set("expression", _regrouped(node))
    return left


class Parser(BigQueryParser):
    FUNCTIONS: ClassVar[dict[str, Any]] = {
        "STRUCT": BigQueryParser.FUNCTIONS["STRUCT"],
        "SUBSTRING": exp.Substring.from_arg_list,
        **{name: _with_word(name, place) for name, place in _WORD_AT.items()},
    }
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        "EXTRACT": lambda parser: parser._parse_part_from(),
        **{name: BigQueryParser.FUNCTION_PARSERS[name] for name in _SPECIAL},
    }

    def _parse_part_from(self) -> exp.Expr:
        part = self._parse_function() or self._parse_var_or_string(upper=True)
        if not part or not self._match(TokenType.FROM):
            self.raise_error("Expected a part and FROM")
        return exp.Extract(this=part, expression=self._parse_bitwise())

    def _parse_types(self, *arguments: Any, **options: Any) -> exp.Expr | None:
        """The tree has one node for STRING and VARCHAR, so the name is kept as it was written."""
        first, kind = self._curr, super()._parse_types(*arguments, **options)
        if kind is not None:
            # A literal such as DATE '2024-01-01' comes back as a cast.
            (kind.find(exp.DataType) or kind).meta["type_name"] = first.text.upper()
        return kind

    def _parse_join(self, *arguments: Any, **options: Any) -> exp.Join | None:
        """The tree has a CROSS JOIN for any join that lacks a condition."""
        first, join = self._curr, super()._parse_join(*arguments, **options)
        if join is not None:
            join.meta["needs_condition"] = first.token_type not in (TokenType.COMMA, TokenType.CROSS)
        return join

    def _parse_string_as_identifier(self) -> None:
        """A string is never a name."""

    def _parse_bitwise(self) -> exp.Expr | None:
        node = super()._parse_bitwise()
        return node and _regrouped(node)

    def _parse_cast(self, strict: bool, safe: bool | None = None) -> exp.Expr:
        this = self._parse_assignment()
        to = self._match(TokenType.ALIAS) and self._parse_types()
        if not to:
            self.raise_error("Expected AS and a type")
        pattern = self._parse_at_time_zone(self._parse_string()) if self._match(TokenType.FORMAT) else None
        return self.build_cast(strict=strict, this=this, to=to, format=pattern, safe=safe)

    def _parse_column_ops(self, this: exp.Expr | None) -> exp.Expr | None:
        """SAFE.NET.HOST(x) and the like become one call, whose name has the dots."""
        node = super(BigQueryParser, self)._parse_column_ops(this)
        for dot in list(node.find_all(exp.Dot, bfs=False)) if node else ():
            if isinstance(dot.expression, exp.Anonymous):
                name = f"{dot.this.sql('bigquery')}.{dot.expression.name}".upper()
                plain = name.removeprefix("SAFE.")
                arguments = dot.expression.expressions
                call = _with_word(name, _WORD_AT.get(plain, len(arguments)))(arguments)
                node = call if dot is node else node
                dot.replace(call)
        return node


def statements(sql: str) -> list[exp.Expr | None]:
    dialect = BigQuery()
    tokens = dialect.tokenize(sql)
    if tokens and tokens[0].token_type == TokenType.COMMAND:  # An expression may start with REPEAT, as a loop does.
        tokens = dialect.tokenize(sql := f"({sql}\n)")
    for token in tokens:
        if token.token_type in (TokenType.ISNULL, TokenType.NOTNULL):  # GoogleSQL has them only as names.
            token.token_type = TokenType.VAR
    return Parser(dialect=dialect).parse(tokens, sql)
