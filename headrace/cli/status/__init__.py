"""`status` for the terminal, and as a page."""
