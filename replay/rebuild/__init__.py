"""Rebuilding a day from its staged files: build a candidate, judge it, then publish, hold or show it."""
