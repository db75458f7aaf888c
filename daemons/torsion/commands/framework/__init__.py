"""What every command shares: its definition, parser, manual and connection to the server."""
