"""Recognising the fingerprints that version 0.2 stored, which hold a sentence for each meaning and not its number."""

from collections.abc import Set

from headrace.plan.meanings import Meaning
from headrace.sql.corrected import corrected_uses
from headrace.sql.review import Review

#: These texts are part of a stored format.
_SENTENCES = {
    Meaning.ZONE_NAME: "in this release, %Z in a format sets the time's zone",
    Meaning.BLANK_JSON: "in this release, a blank text in a JSON column does not fall back to the next name",
    Meaning.BRACKETS: "in this release, brackets in `from` choose an element or a field",
}


def sentences(meanings: Set[Meaning], its_sql: Review) -> list[str]:
    of_values = [sentence for meaning, sentence in _SENTENCES.items() if meaning in meanings]
    return of_values + [f"{key}: this release corrects {use}" for key, use in corrected_uses(its_sql)]
