"""The pipeline's spec: what it may say, and reading it from YAML."""

from headrace.spec.columns import Column, Take
from headrace.spec.model import Checks, Gcp, Lookup, Spec
from headrace.spec.reading import load_spec, parse_spec

__all__ = ["Checks", "Column", "Gcp", "Lookup", "Spec", "Take", "load_spec", "parse_spec"]
