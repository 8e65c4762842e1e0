"""`retention`: letting old data expire, and carrying the days that this seals over to a new epoch."""
