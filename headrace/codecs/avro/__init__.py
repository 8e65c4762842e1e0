"""Avro messages: one bare record each, in the binary or the JSON encoding."""
