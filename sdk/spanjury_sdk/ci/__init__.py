"""The `spanjury-ci` command."""
