"""What each of GoogleSQL's functions means, a family to a file. Importing a family enters it in the table."""

from headrace.sql.functions import (  # noqa: F401
    aggregates,
    arrays,
    casts,
    conditions,
    formatting,
    hashes,
    json_values,
    net,
    numbers,
    regexes,
    strings,
    time_formats,
    times,
)
