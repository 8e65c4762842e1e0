"""A small pipeline in the same site as the trial's, for the faults that need loads, a first `up` or a retention."""

import itertools
import json

DAY = "2024-02-28"
SPEC = """
name: {name}
time: counted_on
columns:
  id: STRING
  counted_on: DATE
stream: {{window: 200ms}}
"""

_numbers = itertools.count()


class Neighbour:
    def __init__(self, rig, keyed=True):
        self._rig, self._name = rig, f"stock{next(_numbers)}"
        self._spec = SPEC.format(name=self._name) + "key: id\n" * keyed
        self.archive = rig.home / "archive" / self._name
        self.write_spec()

    def write_spec(self, more=""):
        (self._rig.folder / f"{self._name}.yaml").write_text(self._spec + more)

    def start(self, *arguments, patches=()):
        """Its calls go past the proxy, so that a fault that is meant for the trial's pipeline cannot strike them."""
        return self._rig.start(*arguments, "--spec", f"{self._name}.yaml", patches=patches, proxied=False)

    def file(self, ids, day=DAY):
        path = self._rig.folder / f"{self._name}-{''.join(ids)}.jsonl"
        path.write_text("".join(json.dumps({"id": each, "counted_on": day}) + "\n" for each in ids))
        return path

    def load(self, ids, *flags, patches=()):
        return self.start("load", self.file(ids), *flags, patches=patches)

    def ids(self):
        return [each for [each] in self._rig.query(f"SELECT id FROM {self._name} ORDER BY id")]

    def audit(self):
        return json.loads(self.start("audit", "--date", DAY, "--json").finish().output)
