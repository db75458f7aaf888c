"""Reading an Ansible inventory into a Site, and naming every mistake in it."""
