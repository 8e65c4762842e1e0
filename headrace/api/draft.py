"""`Draft`: a pipeline whose spec is a text, and the ways to try that text without changing anything."""

import datetime
import os
from pathlib import Path
from typing import Any, Literal

from headrace import files
from headrace.api import arguments, previewing
from headrace.api.arguments import Day, PathLike
from headrace.api.pipeline import Pipeline
from headrace.editing.outline import outline
from headrace.files.inspection.sample import field_names
from headrace.progress import OnProgress, unwatched
from headrace.replay.preview import samples
from headrace.replay.preview.impact import Impact, Rescue
from headrace.replay.preview.preview import Preview
from headrace.replay.preview.samples import Sample
from headrace.schema import quoted
from headrace.spec import Spec, parse_spec
from headrace.spec.reading import spec_of


class Draft(Pipeline):
    """The text stands in for the file at `spec_path`, which need not exist. Its paths are relative to that file."""

    def __init__(
        self,
        text: str,
        spec_path: PathLike = "pipeline.yaml",
        target: Literal["local", "gcp"] = "local",
        env: str | None = None,
    ) -> None:
        super().__init__(spec_path, target, env)
        self._text = text
        self._spec: Spec | None = None

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            self._spec = parse_spec(self._text, *self._place())
        return self._spec

    def read_quickly(self) -> None:
        """Read the spec now, with a YAML parser that is many times quicker but says less about a mistake."""
        self._spec = spec_of(outline(self._text).value, *self._place())

    def _place(self) -> tuple[Path, str, str | None]:
        return self._absolute.parent, self._named.name, self._environment or os.environ.get("HEADRACE_ENV")

    def sample(
        self, file: PathLike | None = None, *, date: Day | None = None, dead_letters: bool = False, **options: Any
    ) -> Sample:
        """The first messages of a file, of the dead letters, or else of the archive's latest days or of one `date`."""
        if file is not None:
            return samples.of_file(os.fspath(file), files.ReadOptions(**options))
        if dead_letters:
            return previewing.of_letters(self.target)
        return previewing.of_archive(*self._open(), arguments.day(date) if date else None)

    def preview(self, sample: Sample, lookups: previewing.Lookups | None = None) -> Preview:
        """Decode a sample. Given the same dict as `lookups` each time, unchanged lookups are not read again."""
        return previewing.preview(*self._open(), sample, {} if lookups is None else lookups)

    def impact(self, date: Day, to: Day | None = None, *, on_progress: OnProgress = unwatched) -> Impact:
        """The rows that the text would add, remove and change on these days, compared with the applied spec."""
        days = arguments.days(date, to, False, False)
        assert isinstance(days, list)
        return previewing.impact(*self._open(), days, on_progress)

    def rescues(self, reason: str | None = None) -> list[Rescue]:
        """For each reason, how many dead letters wait, and how many of them the text would not reject."""
        return previewing.rescues(*self._open(), reason)

    def archived_days(self) -> list[datetime.date]:
        return previewing.archived_days(*self._open())

    def lookup_fields(self, *, file: str | None = None, table: str = "") -> list[str]:
        """The fields that a lookup could match on or take."""
        if file is None:
            return self.query(f"SELECT * FROM {quoted(table)} LIMIT 0").column_names
        path = file if file.startswith("gs://") else self._absolute.parent / file
        return field_names(self.sample(path).messages["data"].to_pylist())
