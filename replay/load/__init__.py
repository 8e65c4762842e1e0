"""`load`: putting delivered files into the archive."""
