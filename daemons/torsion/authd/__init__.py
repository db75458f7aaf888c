"""trqauthd: identifies a host's users, runs their commands and sends their requests on."""
