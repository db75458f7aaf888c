"""Runs commands on an inventory's hosts with Fabric, reaching them as Ansible would."""

import warnings

# Ansible imports a deprecated part of cryptography, which an operator can do nothing about.
warnings.filterwarnings("ignore", "DSA is deprecated", module=r"ansible\.")
