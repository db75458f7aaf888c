"""The REST API, a file for each subject. Handlers block, so each runs in a thread."""
