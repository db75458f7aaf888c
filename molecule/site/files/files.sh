#!/bin/bash
# A file server that squashes root. The uids are those in ldap.sh, which this host does not know.
set -euo pipefail
mkdir -p /srv/plain/{modules,images} /srv/auto
home() { mkdir -p -m 0700 "$1" && chown "$2:$2" "$1"; }
home /srv/plain/ana 1500000001
home /srv/plain/cleo 1500000003
home /srv/auto/ben 3000000002
home /srv/auto/dev 1500000004
mkdir -p -m 0770 /srv/plain/project300
chgrp 1600000300 /srv/plain/project300
printf '%s 10.77.0.0/24(rw,sync,root_squash,no_subtree_check)\n' /srv/plain /srv/auto >/etc/exports
systemctl enable --now nfs-server
