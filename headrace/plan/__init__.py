"""A spec made ready to run: its lookups and files, its fingerprint, and the job that puts it to work on a target."""
