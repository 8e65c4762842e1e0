"""Trying a spec on some messages with the real decoder. Nothing here changes the archive or the tables."""
