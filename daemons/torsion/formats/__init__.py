"""Parses and writes the texts that users and sites see. Nothing here does I/O."""
