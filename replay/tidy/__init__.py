"""`tidy`: merging small archive objects, and dropping what no command needs any more."""
