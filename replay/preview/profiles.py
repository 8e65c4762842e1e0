"""What a column holds: its nulls, commonest values and range."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from headrace import schema
from headrace.replay.preview.outcomes import texts

COMMONEST = 6


@dataclass(frozen=True)
class Profile:
    name: str
    #: In GoogleSQL, but just RECORD or ARRAY for those.
    type: str
    rows: int
    nulls: int
    #: The rest are left empty for a list, a RECORD or JSON.
    distinct: int | None = None
    commonest: list[tuple[str, int]] = field(default_factory=list)
    lowest: str | None = None
    highest: str | None = None


def profile(column: pa.Field, values: pa.ChunkedArray) -> Profile:
    kind = "ARRAY" if pa.types.is_list(column.type) else schema.type_name(column)
    if kind in ("ARRAY", "RECORD", "JSON") or values.null_count == len(values):
        return Profile(column.name, kind, len(values), values.null_count)
    counted = values.drop_null().value_counts()
    top = counted.take(pc.array_sort_indices(counted.field("counts"), "descending")[:COMMONEST])
    ends = pa.array(pc.min_max(values).values(), column.type)
    shown = pa.table([pa.concat_arrays([ends, top.field("values")])], pa.schema([column]))
    lowest, highest, *commonest = map(str, texts(shown, column.name))
    counts = list(zip(commonest, top.field("counts").to_pylist(), strict=True))
    return Profile(column.name, kind, len(values), values.null_count, len(counted), counts, lowest, highest)
