"""Running commands on an inventory's hosts with Fabric, as Ansible would reach them."""

import warnings

# Ansible imports a deprecated part of cryptography, which an operator can do nothing about.
warnings.filterwarnings("ignore", "DSA is deprecated", module=r"ansible\.")
