"""What runs only on the controller, the machine that has the inventory."""
