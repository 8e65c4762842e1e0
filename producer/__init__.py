"""Sending events, from Python and from files, and drafting a spec for them."""
