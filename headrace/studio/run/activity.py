"""The commands that have been started, each with its progress, log and result."""

from nicegui import ui

from headrace.studio import parts, waiting
from headrace.studio.run import results
from headrace.studio.session import Session
from headrace.studio.tasks import Task

_STYLES = {"done": "kept", "failed": "rejected", "stopped": ""}


def activity(session: Session, only_news: bool = False) -> None:
    """With `only_news`, it has just the latest command that was started since the page was opened."""

    def draw() -> None:
        with place.clear():
            for task in [task for task in session.tasks if task not in earlier][:1] if only_news else session.tasks:
                _card(task)
            if not (session.tasks or only_news):
                parts.nothing(
                    "terminal", "Nothing has run yet", "Each command shows its progress, log and result here."
                )

    place, earlier = parts.box("stack activity"), list(session.tasks)
    draw()
    session.ran.subscribe(draw)


def _card(task: Task) -> None:
    def follow() -> None:
        log.text = "\n".join(list(task.log))
        log_box.visible = bool(log.text)

    with parts.box("card stack task"):
        with parts.box("line"):
            parts.text(task.title, "title")
            if task.ended:
                parts.text(task.state, f"tag {_STYLES[task.state]}").props("role=status")
        parts.command(task.command)
        with parts.box("log").props("role=log tabindex=0") as log_box:
            log = parts.text("")
        follow()
        if not task.ended:
            waiting.progress(task)
            ui.timer(0.25, follow)
        elif task.error:
            parts.say("bad", task.error)
        else:
            results.show(task.result)
