"""`status --html`: one page with no script and nothing to fetch. Every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from headrace.replay.status import words
from headrace.replay.status.facts import Status
from headrace.tables.definitions import COUNTS
from headrace.target import Target


def render(status: Status, target: Target) -> str:
    templates = Environment(
        loader=PackageLoader("headrace.cli.status", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": words.figure, "moment": words.moment}
    return templates.get_template("page.html").render(status=status, target=target, words=words, counts=COUNTS)
