"""The providers' wire formats, each read into and written from the calls that a case records."""
