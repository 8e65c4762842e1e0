"""`erase`: taking subjects out of the archive, the tables and the dead letters, for good."""
