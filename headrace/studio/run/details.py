"""What the canvas shows above a node's editor: a join's misses, or the result of a check, report or view."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import pyarrow as pa

from headrace.api.answering import Answers
from headrace.display import counted
from headrace.editing.outline import KeyPath
from headrace.editing.steps import Step
from headrace.replay.preview.flow import Join
from headrace.studio import editors, parts
from headrace.studio.session import Session

FINDINGS_SHOWN = 5


@dataclass(frozen=True)
class Result:
    figures: dict[str, str]
    #: The style and the words of each notice.
    notices: list[tuple[str, str]] = field(default_factory=list)
    rows: pa.Table | None = None

    @classmethod
    def of(cls, answers: Answers | None, step: Step, name: str) -> Self:
        if answers is None:
            return cls({"…": ""})
        if why := answers.skipped.get(".".join(map(str, step.path))) or answers.skipped.get(""):
            return cls({"not run": ""}, [("warn", why)])
        prefix = {"Reports": "report ", "Views": "view "}.get(step.group, "")
        if failures := answers.failures.get(prefix + name):
            words = "fails" if step.group == "Views" else f"holds {counted(len(failures), 'day')}"
            return cls({words: "rejected"}, [("bad", finding) for finding in failures[:FINDINGS_SHOWN]])
        if step.group == "Checks":
            return cls({"passes": "kept"}, [("good", "Every day of the sample passes.")])
        return cls({counted(answers.counts.get(name, 0), "row"): ""}, rows=answers.rows.get(name))

    def draw(self) -> None:
        for kind, words in self.notices:
            parts.say(kind, words)
        if self.rows is not None:
            parts.text("On the sample", "caption")
            parts.arrow_table(self.rows).classes("short")


def join(found: Join) -> None:
    words = f"Of the sample's rows, {found.matches:,} have a match, and {found.misses:,} have none."
    parts.say("warn" if found.misses else "good", words)
    if found.missed:
        parts.table(["Value with no match", "Rows"], found.missed)


def step_dialog(session: Session, title: str, steps: list[Step], rejected: dict[str, int]) -> None:
    """A node that stands for several steps lets one be chosen."""

    def edit(path: KeyPath) -> None:
        dialog.close()
        editors.edit_step(session, path)

    with parts.dialog(title, wide=True) as dialog:
        if not steps:
            parts.text("There are none yet. Add one from a column's menu, or with Add a step.", "muted")
        with parts.box("choices"):
            for step in steps:
                with parts.box("line", "button").on("click", partial(edit, step.path)):
                    parts.text(step.path[-1], "strong")
                    parts.text(step.detail, "muted grow clip")
                    if step.path[0] == "rules":
                        parts.text(f"{rejected.get(str(step.path[-1]), 0):,} rejected", "tag")
