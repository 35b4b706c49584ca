"""A web page for the operator, served by a process that is one more client of the daemon."""
