"""A day of very large values, through each command. It takes minutes and gigabytes, so `make test-memory` runs it."""

import base64
import hashlib
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest

from headrace.services.endpoints import Endpoints

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"), pytest.mark.timeout(1800)]

SPEC = "name: scans\ncolumns: {id: INT64, day: DATE, image: STRING}\nkey: id\ntime: day\n"
DAY = "2024-03-01"
COMMAND_CAP_KB = 1 << 20
SERVICES_CAP_KB = 6 << 20
DIGESTS = "SELECT id, TO_HEX(MD5(image)) AS digest FROM scans ORDER BY id"


def within_caps(p, *arguments):
    """Run a command and return its JSON. It fails if the command or the services held more memory than their cap."""
    services = Path(f"/proc/{Endpoints.read(p.home).pid}")
    (services / "clear_refs").write_text("5")  # This resets the peak.
    command = p.start(*arguments, "--json", stderr=None)
    printed = command.stdout.read()
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0, printed
    services_kb = int(re.search(r"VmHWM:\s+(\d+)", (services / "status").read_text())[1])
    print(f"{arguments[0]}: {usage.ru_maxrss // 1024:,} MiB, and {services_kb // 1024:,} MiB in the services")
    assert usage.ru_maxrss < COMMAND_CAP_KB and services_kb < SERVICES_CAP_KB
    return json.loads(printed)


@pytest.mark.parametrize(("count", "size"), [(120, 8_500_000), (2_000, 300_000)])
def test_a_day_of_large_values_is_consumed_read_rebuilt_and_audited(project, count, size):
    p, chance, expected = project(SPEC), random.Random(1), []
    for number in range(count):
        image = base64.b64encode(chance.randbytes(size * 3 // 4))
        expected.append({"id": number, "digest": hashlib.md5(image).hexdigest()})
        p.publish([b'{"id": %d, "day": "%b", "image": "%b"}' % (number, DAY.encode(), image)])

    assert within_caps(p, "consume", "--until-idle")["written"] == count
    assert within_caps(p, "query", DIGESTS) == expected
    [day] = within_caps(p, "replay", "--date", DAY)
    assert (day["status"], day["kept"]) == ("published", count)
    assert within_caps(p, "query", DIGESTS) == expected
    audit = within_caps(p, "audit", "--date", DAY)
    assert [audit[name] for name in ("kept", "missing", "extra", "different")] == [count, 0, 0, 0]


def test_tiny_events_under_very_many_columns_are_consumed_and_rebuilt(project):
    columns = "".join(f", c{number}: INT64" for number in range(1_498))
    p = project(f"name: scans\ncolumns: {{id: INT64, day: DATE{columns}}}\nkey: id\ntime: day\n")
    p.publish([b'{"id": %d, "day": "%b", "c7": 2}' % (number, DAY.encode()) for number in range(96_000)])

    assert within_caps(p, "consume", "--until-idle")["written"] == 96_000
    [day] = within_caps(p, "replay", "--date", DAY)
    assert (day["status"], day["kept"]) == ("published", 96_000)
    sums = within_caps(p, "query", "SELECT SUM(id) AS ids, SUM(c7) AS twos, COUNT(c8) AS others FROM scans")
    assert sums == [{"ids": sum(range(96_000)), "twos": 192_000, "others": 0}]
