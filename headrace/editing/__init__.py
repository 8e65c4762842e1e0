"""Editing a spec as text, so that its comments, order and spelling survive. Each edit takes a text and returns one."""
