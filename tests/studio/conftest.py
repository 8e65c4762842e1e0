# `make test-studio` runs these.
collect_ignore = ["browser"]
