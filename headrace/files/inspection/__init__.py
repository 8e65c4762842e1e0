"""Looking at a file's events before they have types, to find what would be silently misread."""
