"""DML that takes whatever is quoted from messages out of the bookkeeping tables."""

from headrace.tables.definitions import Tables

#: In a finding, these words come before the first name of a field.
NEW_FIELDS = " New fields: "

#: A finding that ends by quoting rows has these words, and a colon, before them.
EXAMPLE_FOLLOWS = "This is one such pair of rows"


def unquoting_rejections(tables: Tables, condition: str) -> str:
    """DML that takes all that is quoted from messages out of these rows of `_rejected`."""
    return (
        f"UPDATE {tables.warehouse.ref(tables.rejected)} SET preview = NULL, "
        rf"reason = REGEXP_REPLACE(reason, r'^(the transform raised \w+ \(line \d+):.*', r'\1)') "
        f"WHERE outcome = 'rejected' AND {condition}"
    )


def unquoting_findings(tables: Tables, condition: str) -> str:
    """DML that takes the example rows and the warehouse's own words out of the findings of these runs."""
    starts = r'"finding": "(?:its query (?:returned [\d,]+ rows?|failed)|the \w+ could not \w+)'
    quoting = rf'({starts}|{EXAMPLE_FOLLOWS})[:, ](?:[^"\\]|\\.)*'
    return (
        f"UPDATE {tables.warehouse.ref(tables.runs)} SET checks = REGEXP_REPLACE(checks, r'{quoting}', r'\\1') "
        f"WHERE REGEXP_CONTAINS(checks, r'{quoting}') AND {condition}"
    )


def forgetting_field_names(tables: Tables, condition: str) -> str:
    """DML that takes the names of fields, which may be a map's keys, out of these runs and their findings."""
    quoting = NEW_FIELDS + r'(?:[^"\\]|\\.)*'
    return (
        f"UPDATE {tables.warehouse.ref(tables.runs)} SET unnamed_fields = NULL, "
        f"checks = REGEXP_REPLACE(checks, r'{quoting}', '') WHERE unnamed_fields IS NOT NULL AND ({condition})"
    )
