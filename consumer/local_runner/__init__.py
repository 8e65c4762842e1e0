"""Running the streaming job in this process, with a source that acknowledges last."""
