"""Answers requests about whichever Headrace this interpreter imports: one JSON line in, one JSON line out.

All commands run in this one process, so Beam is imported once.
"""

import enum
import io
import json
import logging
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.metadata import entry_points
from unittest import mock

import typer


def run(arguments, variables=(), script="headrace"):
    """Run a command line through the installed script's entry point."""
    [entry] = entry_points(group="console_scripts", name=script)
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    logging.root.handlers.clear()
    sys.argv = [script, *arguments]
    with mock.patch.dict(os.environ, variables), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            entry.load()()
        except SystemExit as ended:
            status = ended.code or 0
    return {"status": status, "stdout": stdout.getvalue(), "stderr": stderr.getvalue()}


def commands():
    """Each command's flags and positional arguments, read from the application that `headrace` would run."""
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as started:
        run([])
    return dict(_commands("headrace", typer.main.get_command(started.call_args.args[0])))


def _commands(name, command):
    flags = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    arguments = [parameter for parameter in command.params if parameter not in flags]
    described = {spelling: _parameter(flag) for flag in flags for spelling in flag.opts + flag.secondary_opts}
    yield name, described | {f"argument {place}": _parameter(argument) for place, argument in enumerate(arguments)}
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def _parameter(parameter):
    kind = parameter.type_descriptor.annotation
    return {
        "default": str(parameter.default),
        "required": parameter.required,
        "takes_a_value": not getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        "choices": [choice.value for choice in kind] if isinstance(kind, enum.EnumType) else [],
    }


def assign(module, name, value):
    setattr(import_module(module), name, value)


def sources():
    """The files of the product that this process has imported."""
    packages = ("headrace", "producer", "consumer", "replay", "infra")
    loaded = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages]
    return [module.__file__ for module in loaded]


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), file=replies, flush=True)
