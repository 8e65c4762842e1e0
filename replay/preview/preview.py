"""What a spec makes of a sample: each record's values and outcome."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from headrace.decode import fields, reason_group, unnamed
from headrace.decode.decoder import ADDED_FIELDS, Decoder
from headrace.decode.screening import screen
from headrace.errors import UsageError
from headrace.files.inspection.first_batch import refuse_ambiguous
from headrace.replay.preview import outcomes
from headrace.replay.preview.samples import Sample
from headrace.spec import Spec

OUTCOMES = ("kept", "duplicates", "rejected", "filtered")
UNNAMED_FIELDS = 200
SENT_SHOWN = 200
RAW_BYTES_SHOWN = 100_000


@dataclass(frozen=True)
class Record:
    """One record of a preview, with the message that it came from."""

    outcome: str
    reason: str
    #: The start of the message, with each byte that is not UTF-8 written as an escape, and its whole size.
    raw: str
    size: int
    attributes: dict[str, str]
    values: dict[str, str | None]


class Preview:
    def __init__(self, spec: Spec, decoder: Decoder, lookups: dict[str, pa.Table], sample: Sample) -> None:
        self.spec, self.decoder, self.lookups, self.sample = spec, decoder, lookups, sample
        self.decoded = decoded = outcomes.decode_all(decoder, sample.messages)
        #: One row for each record, kept or not, with null where a value could not be read.
        self.values = decoded.values.drop_columns([field.name for field in ADDED_FIELDS])
        accepted = np.flatnonzero(~decoded.rejected & ~decoded.filtered)
        self._winners = np.arange(len(self.values))
        self._winners[accepted] = accepted[outcomes.winners(spec, decoded.rows)]
        lost = self._winners != np.arange(len(self.values))
        #: One of OUTCOMES for each record.
        self.outcomes = np.array(OUTCOMES)[lost + 2 * decoded.rejected + 3 * decoded.filtered]
        self.counts = {name: int((self.outcomes == name).sum()) for name in OUTCOMES}

    @cached_property
    def reason_groups(self) -> np.ndarray:
        return np.array([reason and reason_group(reason) for reason in self.decoded.reasons.to_pylist()], object)

    @property
    def reasons(self) -> dict[str, int]:
        """How many records were rejected for each reason, commonest first."""
        return dict(Counter(self.reason_groups[self.decoded.rejected]).most_common())

    @cached_property
    def objects(self) -> list[bytes]:
        """The JSON that the columns read."""
        return [each for records in self.decoder.records(self.sample.messages) for each in screen(records)[0]]

    @cached_property
    def unnamed_fields(self) -> list[str]:
        return unnamed.worth_listing(unnamed.count(self.objects, self.spec.columns), self.spec)[:UNNAMED_FIELDS]

    @cached_property
    def refusal(self) -> str | None:
        """Why `load` would refuse the sample's file as a whole, if it would."""
        try:
            if self.sample.path:
                refuse_ambiguous(self.spec, self.sample.messages, self.sample.path)
        except UsageError as error:
            return str(error)
        return None

    def reason(self, index: int) -> str:
        if (winner := self._winners[index]) == index:
            return self.decoded.reasons[index].as_py() or ""
        return f"a copy of row {winner + 1:,}, which is kept"

    def refused(self, index: int, names: list[str]) -> dict[int, str | None]:
        """If one of these columns is why a record is rejected: its place among them, and what was sent for it."""
        name = self.reason(index).partition(":")[0]
        if name not in names or name not in self.spec.columns:
            return {}
        tokens = fields.pick([self.objects[index]], self.spec.columns[name].sources or [name]).tokens.values()
        return {names.index(name): next((each[0].as_py()[:SENT_SHOWN] for each in tokens if not each.null_count), None)}

    def record(self, index: int) -> Record:
        [message] = self.sample.messages.slice(self.decoded.parents[index], 1).to_pylist()
        row = self.values.slice(index, 1)
        return Record(
            outcome=str(self.outcomes[index]),
            reason=self.reason(index),
            raw=message["data"][:RAW_BYTES_SHOWN].decode(errors="backslashreplace"),
            size=len(message["data"]),
            attributes=json.loads(message["attributes"] or "{}"),
            values={name: outcomes.texts(row, name)[0] for name in row.column_names},
        )

    def changes_since(self, earlier: "Preview") -> dict[str, np.ndarray]:
        """For each column that is new or has changed, the records in which it differs."""
        if len(earlier.values) != len(self.values):
            return {}
        found = {name: outcomes.differing(earlier.values, self.values, name) for name in self.values.column_names}
        return {name: rows for name, rows in found.items() if rows.any()}
