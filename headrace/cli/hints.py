"""Making the command at the end of an error act on the same target and environment as the command that failed."""

import re
import shlex
from collections.abc import Callable
from functools import wraps
from typing import Any

from headrace.errors import HeadraceError

_NEXT_STEP = re.compile(r": headrace (up|consume|replay|load|status|query|tables|dead-letters)\b.*\Z")


def with_whole_hints(command: Callable[..., None]) -> Callable[..., None]:
    """Much of the code that raises an error does not know the flags, so they are added here."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
        except HeadraceError as error:
            if hint := _NEXT_STEP.search(str(error)):
                flags = {"--target": options.get("kind") == "gcp" and "gcp", "--env": options.get("environment")}
                missing = (f" {flag} {shlex.quote(v)}" for flag, v in flags.items() if v and flag not in hint[0])
                error.args = (str(error) + "".join(missing),)
            raise

    return run
