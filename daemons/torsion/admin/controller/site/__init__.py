"""The checked description of a cluster, and the files and keys that are made from it."""
