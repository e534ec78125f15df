"""`gemb samples`: the data that the manual uses."""
