"""The real server, scheduler and Redis under simulated MOMs, which start no processes."""
