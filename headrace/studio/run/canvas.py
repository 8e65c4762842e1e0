"""The pipeline as nodes, with the sample's counts on the edges between them. Each node opens its editor."""

from collections.abc import Callable
from functools import partial

from headrace.api.answering import Answers
from headrace.api.workbench import Shown
from headrace.display import counted
from headrace.editing.outline import value_at
from headrace.editing.steps import Step, steps
from headrace.replay.preview.flow import Stage
from headrace.studio import editors, parts
from headrace.studio.run import details
from headrace.studio.sampling import sample_dialog
from headrace.studio.session import Session

_OUTPUTS = {"Checks": ("Check", "verified"), "Reports": ("Report", "bar_chart"), "Views": ("View", "visibility")}


def canvas(session: Session, shown: Shown, answers: Answers | None) -> None:
    """`answers` is None while the checks, reports and views are still being run."""
    text, flow, sample = session.file.text, shown.flow, session.live.sample
    every = steps(text)

    def among(*groups: str) -> list[Step]:
        return [step for step in every if step.group in groups]

    def listing(title: str, *groups: str) -> Callable[[], None]:
        return partial(details.step_dialog, session, title, among(*groups), flow.by_rule)

    source = sample.source.rpartition("/")[2] or "No sample yet"
    _node(
        "Source",
        "input",
        source,
        partial(sample_dialog, session),
        {"Choose another" if sample.source else "Choose one": ""},
    )
    _edge(flow.raw)
    _node(
        "Columns",
        "view_column",
        counted(len(among("Columns")), "column"),
        listing("Columns", "Source", "Columns"),
        _lost(flow.columns),
    )
    _edge(flow.columns.passed)
    for name, join in flow.joins.items():
        figures = {f"{join.matches:,} matched": "kept", f"{join.misses:,} missed": "rejected" if join.misses else ""}
        edit = partial(editors.edit_step, session, ("lookups", name), partial(details.join, join))
        _node("Join", "join_left", name, edit, figures)
        _edge(join.stage.passed)
    _node("Rules", "rule", counted(len(among("Rules")), "rule"), listing("Rules", "Rules"), _lost(flow.rules))
    _edge(flow.rules.passed)
    figures = {f"{shown.counts['kept']:,} kept": "kept", counted(shown.counts["duplicates"], "duplicate"): ""}
    _node("Table", "table", str(value_at(text, "name")), listing("Key and time", "Events"), figures)
    if outputs := among(*_OUTPUTS):
        _edge(shown.counts["kept"], "plain")
        with parts.box("fan"):
            for step in outputs:
                name = f"{value_at(text, 'name')}_current" if step.path == ("current",) else str(step.path[-1])
                kind, icon = _OUTPUTS[step.group]
                result = details.Result.of(answers, step, name)
                with parts.box("branch"):
                    _node(kind, icon, name, partial(editors.edit_step, session, step.path, result.draw), result.figures)


def _lost(stage: Stage) -> dict[str, str]:
    return {f"{count:,} {name}": name for name in ("rejected", "filtered") if (count := getattr(stage, name))}


def _node(kind: str, icon: str, name: str, on_click: Callable[[], object], figures: dict[str, str]) -> None:
    """`figures` has the words of each tag, and its style."""
    with parts.box("node", "button").on("click", lambda: on_click()):
        with parts.box("line tight caption"):
            parts.icon(icon)
            parts.text(kind)
        parts.text(name, "title")
        with parts.box("line wrap tight"):
            for words, style in figures.items():
                parts.text(words, f"tag {style}")


def _edge(count: int, style: str = "") -> None:
    parts.text(f"{count:,}", f"edge {style}")
