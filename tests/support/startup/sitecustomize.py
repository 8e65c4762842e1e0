"""conftest.py puts this folder on PYTHONPATH, so each Python process that a test starts runs this file first."""

import importlib.util
import os

_spec = importlib.util.spec_from_file_location("offline", os.path.join(os.path.dirname(__file__), "..", "offline.py"))
_offline = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_offline)
_offline.install()
