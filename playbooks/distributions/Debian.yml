---
# What sets a distribution apart. A host gets the files named for its family, its family and major
# version, and its distribution, in that order and as Ansible's facts spell them.
releases: [Debian 12, Debian 13]
python: /usr/bin/python3
package_format: deb
packages: [openssh-client, openssh-server, tcsh, xauth]
ssh_unit: ssh
ssh_keysign_group: ""  # ssh-keysign runs as root, so it needs none to read the host's key
admin_groups: [sudo, admin]

redis_package: redis-server
redis_unit: redis-server
redis_account: redis
redis_program: /usr/bin/redis-server
redis_upgrade: upgrade the distribution

nfs_server_package: nfs-kernel-server
nfs_client_package: nfs-common

chrony_package: chrony
chrony_unit: chrony
chrony_config: /etc/chrony/chrony.conf
chrony_driftfile: /var/lib/chrony/chrony.drift
chrony_variable: DAEMON_OPTS
chrony_options: -F 1

mpi_packages:
  openmpi: {run: [openmpi-bin], build: [libopenmpi-dev]}
  mpich: {run: [mpich], build: [libmpich-dev]}
broken_mpi: {}

selinux_keysign_boolean: allow_ssh_keysign
firewall: firewalld
ca_bundle: /etc/ssl/certs/ca-certificates.crt
csh_profile_directory: /etc/csh/cshrc.d
lmod_package: lmod
lmod_steps: []
service_packages:
  ldap: [sssd-ldap, sssd-tools, sssd-dbus, libnss-sss, libpam-sss, ldap-utils]
  nfs: [nfs-common]
  autofs: [autofs]
  selinux: [policycoreutils-python-utils, selinux-utils]
  tls: [ca-certificates]
  sasl: [libsasl2-modules]
# The preflight gives this advice if no repository of the host has the package.
packages_from_elsewhere:
  apptainer: >-
    set pbs_apptainer_package to the URL or path of a .deb from
    github.com/apptainer/apptainer/releases

# systemd starts SSSD's responders, and its sockets fail if sssd.conf lists them too.
sssd_services: []
sssd_steps: []
# From 2.10, SSSD's unit gives the file this mode at each start.
sssd_config_mode: "0640"
