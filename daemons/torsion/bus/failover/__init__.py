"""What three heads add: finding the primary, replication and standbys."""
