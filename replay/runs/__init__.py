"""The record of each rebuild: what it holds, reading it back, and storing it together with its day."""
