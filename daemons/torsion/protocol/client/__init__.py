"""What commands and the web daemon ask of the server, and its replies."""
