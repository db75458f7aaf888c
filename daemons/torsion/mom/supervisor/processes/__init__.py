"""Starting a job's processes, its prologues and its epilogues."""
