"""Values are read the same whatever the host's time zone, locale and zone files are."""

import os
import shutil
import subprocess
import sys
from importlib import resources

import pytest

from tests.support.project import ROOT

#: An application that embeds Headrace may adopt the host's locale, which Python does not do by itself.
ON_A_GERMAN_HOST = """
import datetime, locale, sys, time, zoneinfo, pytest
locale.setlocale(locale.LC_ALL, "")
assert time.strftime("%A %Z", time.localtime(1709632800)) == "Dienstag IST"
assert str(zoneinfo.ZoneInfo("America/New_York").utcoffset(datetime.datetime.now())) == "9:00:00"
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/core/test_values.py", "-k", "not strptime"]))
"""


def test_the_tests_of_values_pass_in_another_zone_and_locale_with_wrong_zone_files(tmp_path):
    if not shutil.which("localedef") or not os.path.exists("/usr/share/i18n/locales/de_DE"):
        pytest.skip("building a German locale needs localedef and the package `locales`")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    tokyo = resources.files("tzdata").joinpath("zoneinfo/Asia/Tokyo").read_bytes()
    for name in ("America/New_York", "Europe/Paris"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(tokyo)
    host = {"TZ": "IST-5:30", "LC_ALL": "de_DE", "LOCPATH": str(tmp_path), "PYTHONTZPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", ON_A_GERMAN_HOST], cwd=ROOT, env=os.environ | host, capture_output=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
