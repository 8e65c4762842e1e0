"""The Run screen: a canvas of the pipeline, and the commands that run it."""
