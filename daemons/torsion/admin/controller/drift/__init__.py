"""Where the inventory and the live server disagree, and why."""
