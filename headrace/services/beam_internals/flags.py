"""Checking a user's Beam options with Beam's own parser."""

import logging
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from headrace.errors import UsageError

log = logging.getLogger(__name__)


class FlagParser(_BeamArgumentParser):
    """Beam's own flags. Beam itself would exit on a bad value, and pass over a misspelt name."""

    def __init__(self) -> None:
        super().__init__(allow_abbrev=False, add_help=False, conflict_handler="resolve")
        for group in PipelineOptions.__subclasses__():
            if group.__module__ == PipelineOptions.__module__:
                group._add_argparse_args(self)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"A Beam option, in gcp.options or after `--`, is wrong: {message}.")

    def flags(self, options: dict[str, str | list[str]]) -> list[str]:
        flags = []
        for name, values in options.items():
            flag = f"--{name.removeprefix('--')}"
            action = self._option_string_actions.get(flag)
            for value in [values] if isinstance(values, str) else values:
                if not (action and action.nargs == 0 and value.lower() in ("true", "false")):
                    flags.append(f"{flag}={value}")
                elif value.lower() == "true":
                    flags.append(flag)
                elif (opposite := f"--no_{flag[2:]}") in self._option_string_actions:
                    flags.append(opposite)
        return flags

    def check(self, flags: list[str]) -> None:
        for unknown in self.parse_known_args(flags)[1]:
            if not (unknown.startswith("--") and "=" in unknown):
                self.error(f"Beam does not know {unknown!r}. If Dataflow does, write it as --name=value")
            log.warning("Beam does not know %s. It goes to Dataflow, which may ignore it.", unknown.partition("=")[0])
