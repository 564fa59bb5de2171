"""The one source of workflows/ and of the tables on the help pages."""
