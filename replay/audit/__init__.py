"""`audit`: comparing a day's archive with what readers see, and with the records of its runs."""
