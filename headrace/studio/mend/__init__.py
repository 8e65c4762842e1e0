"""The Mend screen: how the days stand, and the ways to find and repair what is wrong."""
