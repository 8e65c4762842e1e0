import re
from importlib.metadata import version
from pathlib import Path

from headrace.services.dataflow.options import IMAGE_PYTHON

ROOT = Path(__file__).parents[2]


def test_the_images_launcher_is_that_of_the_beam_and_python_it_installs():
    dockerfile = (ROOT / "Dockerfile").read_text()
    python, beam = re.search(r"FROM apache/beam_python([\d.]+)_sdk:(\S+)", dockerfile).groups()
    assert f"FROM python:{python}-" in dockerfile
    assert python == IMAGE_PYTHON
    assert beam == version("apache-beam")
