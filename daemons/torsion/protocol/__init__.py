"""Messages between processes, and the layout of the store.

Other releases read these, so a tag, a field's name and its default never change.
"""
