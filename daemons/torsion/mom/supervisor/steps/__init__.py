"""A part's steps: sharing out the job among them, and containing and measuring each one."""
