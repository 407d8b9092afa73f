"""One module for each command, and the progress callback that they report to."""
