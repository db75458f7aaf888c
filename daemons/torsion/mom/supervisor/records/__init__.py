"""What a supervisor records on disk, and the recovery that reads it if the supervisor dies."""
