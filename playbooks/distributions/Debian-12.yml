---
# All else is as in Debian.yml. Before 2.10, SSSD refuses a file with any other mode.
sssd_config_mode: "0600"
