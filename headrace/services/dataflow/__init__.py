"""Submitting and watching jobs on Dataflow, for the stream and for replay."""
