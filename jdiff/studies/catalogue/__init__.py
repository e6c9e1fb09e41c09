"""One module for each kind of study. Its name is the config's `kind`, and its `STUDY` the class."""
