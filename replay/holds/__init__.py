"""The checks that hold a day, one file for each kind. `rebuild/judging.py` runs them."""
