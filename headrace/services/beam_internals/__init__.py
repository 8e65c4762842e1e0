"""Everything that uses private parts of Beam. Beam is pinned, and the tests fail when these parts change."""
