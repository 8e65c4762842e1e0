"""Gathering what `status` shows."""
