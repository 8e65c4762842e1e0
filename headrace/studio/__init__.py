"""The studio: pages in the browser that turn clicks into edits of the spec's text and calls of `Pipeline`.

Users' text reaches a page only as an element's text or as the value of a prop, never inside markup or `props("...")`.
"""
