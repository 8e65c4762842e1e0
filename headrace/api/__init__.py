"""The Python API: `Pipeline` has every command as a method. docs/python.md describes it."""
