"""Everything that holds state or talks to a server: the log, the tables and configuration."""
