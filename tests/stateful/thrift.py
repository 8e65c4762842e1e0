"""Cutting the fixed costs of a command, which would otherwise be most of the run's CPU.

A real command pays them once. The stories run thousands of commands in one process, each on a handful of rows. With
`--exact`, the long run does without all of this.
"""

import gc
import itertools
import re
from contextlib import contextmanager
from functools import lru_cache
from unittest import mock

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import userstate

from headrace import timed_names
from headrace.infra.local import database
from headrace.infra.local.memory import WRONG_OPTIMIZERS, Memory
from headrace.infra.local.sql_server import SqlServer
from headrace.replay.planning import survey
from headrace.replay.tidy import tidying
from headrace.services.warehouse.local import LocalWarehouse
from headrace.spec import reading
from headrace.sql.parameters import inlined

#: What differs between two statements that are otherwise the same: names made at random, a story's name, and times.
_PARTICULARS = re.compile(rf"{timed_names.PATTERN}|shop\d{{5}}|\d{{4}}-\d\d-\d\d(?: [\d:.]+\+00:00)?")
_ONE_THREAD = f"SET threads = 1; SET disabled_optimizers = '{WRONG_OPTIMIZERS}'"


@contextmanager
def applied():
    """Enter this before the local services start."""
    servers, serve = [], SqlServer.__init__

    def start_server(server, database, *arguments):
        servers.append(server)
        serve(server, database, *arguments)

    def call_directly(_, method, *arguments, repeatable=True):
        return servers[-1]._methods[method](*arguments)

    with (
        mock.patch.object(SqlServer, "__init__", start_server),
        mock.patch.object(LocalWarehouse, "_call", call_directly),
        mock.patch.object(Memory, "checkpoint_if_due", _once_in(100, Memory.checkpoint_if_due)),
        mock.patch.object(database, "translate", _remembering_translations(database.translate)),
        mock.patch.object(Memory, "_use_usual_limit", lambda memory: memory._execute(_ONE_THREAD)),
        mock.patch.object(PipelineOptions, "view_as", _remembering_views(PipelineOptions.view_as)),
        mock.patch.object(userstate, "get_dofn_specs", _remembering_by_class(userstate.get_dofn_specs)),
        mock.patch.object(reading, "parse_spec", lru_cache(8)(reading.parse_spec)),
    ):
        # The collector need not walk through all that Beam has imported.
        gc.freeze()
        try:
            yield
        finally:
            gc.unfreeze()


@contextmanager
def like_an_old_large_site():
    """Otherwise `tidy` would drop no streamed row for days, and the scheduled job would never rely on its marks."""
    with mock.patch.object(tidying, "LIVE_DAYS", 0), mock.patch.object(survey, "OBJECTS_LISTED_WHOLE", 0):
        yield


def _once_in(calls, function):
    numbers = itertools.count(1)
    return lambda *arguments: next(numbers) % calls or function(*arguments)


def _remembering_translations(translate):
    """A translation is used again if the statement has the same shape and its tables have the same columns."""
    known = {}

    def remembered(text, parameters, schemas):
        statement = inlined(text, parameters)
        particulars = list(dict.fromkeys(_PARTICULARS.findall(statement)))

        def shape(sql):
            return _PARTICULARS.sub(lambda found: f"\0{particulars.index(found[0])}\0", sql)

        def filled(sql):
            return re.sub("\0(\\d+)\0", lambda found: particulars[int(found[1])], sql)

        for translation, read in known.get(shape(statement), []):
            if all(schemas(filled(table)) == schema for table, schema in read.items()):
                return filled(translation)
        read = {}
        translation = translate(text, parameters, lambda table: read.setdefault(shape(table), schemas(table)))
        if set(_PARTICULARS.findall(translation)) == set(particulars):
            known[shape(statement)] = [(shape(translation), read), *known.get(shape(statement), [])[:2]]
        return translation

    return remembered


def _remembering_views(view_as):
    """Beam builds an argument parser for each view of its options. All views of the same options share their values."""
    defaults = {}

    def remembered(options, kind):
        flags = tuple(options._flags or ())
        if (kind, flags) not in defaults:
            defaults[kind, flags] = view_as(PipelineOptions(list(flags)), kind)
        view = object.__new__(kind)
        vars(view).update(vars(defaults[kind, flags]), _all_options=options._all_options)
        for name, value in vars(view._visible_options).items():
            view._all_options.setdefault(name, list(value) if isinstance(value, list) else value)
        return view

    return remembered


def _remembering_by_class(function):
    known = {}

    def remembered(dofn):
        if type(dofn) not in known:
            known[type(dofn)] = function(dofn)
        return known[type(dofn)]

    return remembered
