"""`demo`: the real commands on generated taxi trips, with each result compared to what was sent."""
