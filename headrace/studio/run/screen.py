"""Laying out the Run screen, and keeping it up with the session."""

from functools import partial

from nicegui import background_tasks, ui

from headrace.api.answering import Answers
from headrace.api.workbench import Bench, Shown
from headrace.errors import HeadraceError
from headrace.studio import parts
from headrace.studio.frame import frame, needs_spec
from headrace.studio.run import actions
from headrace.studio.run.activity import activity
from headrace.studio.run.canvas import canvas
from headrace.studio.session import Session
from headrace.studio.shape.side import add_menu


def run_screen(session: Session) -> None:
    with frame(session, "Run"):
        if needs_spec(session):
            return
        with parts.box("panel"):
            with parts.box("panel-head"):
                parts.text("Pipeline", "title").props("role=heading aria-level=2")
                parts.text("with the sample's counts", "muted grow")
                add_menu(session)
            _canvas(session)
        with parts.box("below"):
            with parts.box("panel"):
                _commands(session)
            activity(session)


def _canvas(session: Session) -> None:
    def draw(answers: Answers | None = None) -> None:
        with place.clear():
            if live.mistakes:
                with parts.empty("error", "The spec has a mistake", live.mistakes[0].message):
                    parts.button("Mend it", lambda: ui.navigate.to("/"))
            elif live.shown:
                canvas(session, live.shown, answers)

    async def answer(shown: Shown) -> None:
        try:
            answers = await live.ask(Bench.answers)
        except HeadraceError as error:
            answers = Answers(skipped={"": str(error)})
        if live.shown is shown and not live.working and not place.is_deleted:
            with news.clear():
                for problem in filter(None, [answers.skipped.get("")]):
                    parts.say("bad", problem)
            draw(answers)

    def update() -> None:
        if not live.working:
            news.clear()
            draw()
            if live.shown and not live.mistakes:
                background_tasks.create(answer(live.shown))

    live, news = session.live, parts.box("notices")
    with parts.box("canvas") as place:
        ui.spinner(size="2em")
    update()
    live.changed.subscribe(update)


def _commands(session: Session) -> None:
    def update() -> None:
        running = actions.consumers(session)
        buttons["Start the consumer"].visible, buttons["Stop the consumer"].visible = not running, bool(running)

    last = ("Stop the services", "Nothing is deleted", "power_settings_new", actions.stop_services)
    if not session.is_local:
        last = ("Deploy", "Run the stream on Dataflow", "cloud_upload", actions.deploy)
    commands = (
        ("Validate", "The spec and its SQL, as edited", "task_alt", actions.validate),
        ("Apply", "Create or update topics and tables", "play_circle", actions.apply),
        ("Load a file", "Archive it, and publish its days", "upload_file", actions.load),
        ("Start the consumer", "Stream from the topic", "stream", actions.consume),
        ("Stop the consumer", "It drains first", "stop_circle", actions.stop_consuming),
        ("Replay", "Rebuild days from the archive", "replay", actions.choose_replay),
        last,
    )
    buttons = {}
    with parts.box("choices commands").props("role=group aria-label=Commands"):
        for label, note, icon, start in commands:
            with parts.box("line", "button").on("click", partial(start, session)) as buttons[label]:
                parts.icon(icon)
                with parts.box():
                    parts.text(label, "strong")
                    parts.text(note, "muted")
    update()
    session.ran.subscribe(update)
