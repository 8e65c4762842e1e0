"""Finding the local services of a site."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from headrace.errors import ServiceError


@dataclass(frozen=True)
class Endpoints:
    """How to reach the local services. It holds a secret, so only its owner can read the file."""

    pid: int
    #: Serves Pub/Sub and the Storage Write API.
    grpc_port: int
    sql_port: int
    secret: str

    @classmethod
    def read(cls, home: Path) -> Self:
        try:
            stored = json.loads((home / "services.json").read_bytes())
        except FileNotFoundError:
            raise ServiceError(f"The local services are not running in {home}. Start them: headrace up") from None
        return cls(stored["pid"], stored["grpc_port"], stored["sql_port"], stored["secret"])

    def write(self, home: Path) -> None:
        draft = home / "services.json.new"
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump({"version": 1, **asdict(self)}, file)
        draft.replace(home / "services.json")
