"""Noticing that producers have changed what they send."""
