"""Protobuf messages, in the binary or the JSON encoding."""
