"""One row in full: its outcome and reason, its raw bytes, and its values."""

from nicegui import ui

from headrace.api.workbench import Bench
from headrace.display import counted
from headrace.errors import HeadraceError
from headrace.studio import parts
from headrace.studio.session import Session


async def record_dialog(session: Session, index: int) -> None:
    try:
        record = await session.live.ask(Bench.record, index)
    except HeadraceError as error:
        ui.notify(str(error), type="negative")
        return
    with parts.dialog(f"Row {index + 1:,}", wide=True):
        with parts.box("line"):
            parts.text(record.outcome.removesuffix("s"), f"tag {record.outcome}")
            parts.text(record.reason, "grow")
        parts.text(f"As it arrived: {counted(record.size, 'byte')}", "caption")
        parts.text(record.raw, "raw").props("tabindex=0")
        if record.attributes:
            parts.table(["Attribute", "Value"], record.attributes.items())
        parts.table(["Column", "Value"], record.values.items())
