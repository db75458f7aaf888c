"""What nodes report, and what follows when they fall silent or know more than a backup."""
