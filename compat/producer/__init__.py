"""Keeps `from producer import Publisher` working. New programs write `from headrace import Publisher`."""

from headrace.producer.publisher import Publisher

__all__ = ["Publisher"]
