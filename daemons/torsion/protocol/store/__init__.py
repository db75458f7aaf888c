"""The tables of the store, its commits and its event log."""
