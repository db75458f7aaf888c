"""Signing in without a link: by the site's password through PAM, or through its proxy."""
