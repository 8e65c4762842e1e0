"""A pipeline's tables and views: their names, their SQL, and bringing them up to a changed spec."""
