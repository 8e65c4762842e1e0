"""`up`, and the part of it that `load` does unasked."""

import logging

from headrace.archive.catalog import Catalog
from headrace.infra.local import process
from headrace.infra.provision import provision
from headrace.services import clients
from headrace.spec import Spec
from headrace.target import Target

log = logging.getLogger(__name__)


def up(spec: Spec, target: Target) -> None:
    if target.is_local:
        _start_services(target)
    provision(spec, target)


def up_if_needed(spec: Spec, target: Target) -> None:
    """On Google Cloud, `up` makes things that cost money, so there it is left to the user."""
    if not target.is_local:
        return
    if not process.running(target.site):
        _start_services(target)
        log.info("Started the local services. To stop them: %s", target.command("down"))
    if not Catalog.read(clients.store(target)).number:
        up(spec, target)


def _start_services(target: Target) -> None:
    process.make_folders(target)
    process.start(target.site)
