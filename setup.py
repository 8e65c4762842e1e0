"""Lists the packages in the folders that pyproject.toml names. All other settings are there.

Left to itself, setuptools also takes folders that have no `__init__.py`, such as the Airflow DAG's.
"""

import tomllib
from pathlib import Path

from setuptools import find_packages, setup

folders = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
inside = {f"{name}.{package}" for name, folder in folders.items() for package in find_packages(folder)}
setup(packages=sorted({*folders, *inside}))
