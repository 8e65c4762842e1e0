"""Requests to set some of a day's loads aside. They are numbered, and the newest one in force applies."""

from pydantic import BaseModel, ConfigDict, ValidationError

from headrace.archive.objects import Damaged
from headrace.services.storage import Store


class Replacement(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = 2
    #: Every load that does not count on this day, including those that earlier requests set aside.
    replaced: frozenset[str] = frozenset()
    #: The loads that take their place. The request is in force only once all of these are complete, so a command that
    #: is killed part-way neither adds its file to the old ones nor removes the old ones alone. Version 1 has none.
    replacing: frozenset[str] = frozenset()
    #: Those of them that were not complete yet. They are completed one by one, so none counts on this day until all do.
    arriving: frozenset[str] = frozenset()

    @classmethod
    def read(cls, store: Store, name: str) -> "Replacement":
        try:
            return cls.model_validate_json(store.read(name))
        except ValidationError as error:
            raise Damaged(
                f"{store.uri(name)} is damaged. Restore it from a backup, or load the day's files with --replace."
            ) from error
