"""Deciding what each day needs. `planner.py` decides, and the other files gather what it decides from."""
