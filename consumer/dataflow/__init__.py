"""Running the streaming job on Dataflow."""
