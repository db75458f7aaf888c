"""What every command shares: its definition, parser, manual and link to the server."""
