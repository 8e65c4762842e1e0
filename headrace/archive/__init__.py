"""The raw archive: every message, byte for byte, filed under its day.

This package alone names, lists and deletes the archive's objects. `layout.py` has the names.
"""
