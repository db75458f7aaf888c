"""Edits an inventory's YAML files in place, and keeps their comments and layout."""
