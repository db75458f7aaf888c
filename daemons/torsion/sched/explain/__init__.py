"""Works out why a job waits, and when it should start."""
