"""Starting and stopping runs, and handling their obits."""
