"""`init` and `check`: drafting a spec from a sample, and previewing a file under a spec."""
