"""`replay --all` for a changed key, time or type: building a new epoch beside the one in use, and switching to it."""
