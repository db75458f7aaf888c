"""Jobs of several tasks, as `job` and `clusrun` make them."""
