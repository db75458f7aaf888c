"""The commands that submit and control jobs."""
