"""`audit`: comparing a day's archive with what readers see, and with the manifest of its published run."""
