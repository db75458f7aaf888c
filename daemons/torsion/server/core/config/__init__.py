"""What operators set: attributes, reservations and tokens."""
