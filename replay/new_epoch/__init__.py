"""`replay --all` for a changed key or type, or events that change day: building a new epoch, and switching to it."""
