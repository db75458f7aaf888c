"""What a job asks for, and how that fits on nodes."""
