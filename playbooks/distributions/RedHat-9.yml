---
# The default Python is 3.9 and the default Redis 6.2, so later ones are installed.
releases: [AlmaLinux 9, CentOS 9, OracleLinux 9, RedHat 9, Rocky 9]
python: /usr/bin/python3.11
python_package: python3.11
package_format: rpm
packages: [openssh-clients, openssh-server, tcsh, xorg-x11-xauth]
ssh_unit: sshd
ssh_keysign_group: ssh_keys
admin_groups: [wheel]

redis_package: "@redis:7/common"
redis_unit: redis
redis_account: redis
redis_program: /usr/bin/redis-server
redis_upgrade: run `dnf module switch-to redis:7`

nfs_server_package: nfs-utils
nfs_client_package: nfs-utils

chrony_package: chrony
chrony_unit: chronyd
chrony_config: /etc/chrony.conf
chrony_driftfile: /var/lib/chrony/drift
chrony_variable: OPTIONS
chrony_options: -F 2

mpi_packages:
  openmpi: {run: [openmpi], build: [openmpi-devel]}
  mpich: {run: [mpich], build: [mpich-devel]}
broken_mpi: {}

selinux_keysign_boolean: ssh_keysign
firewall: firewalld
ca_bundle: /etc/pki/tls/certs/ca-bundle.crt
csh_profile_directory: /etc/profile.d
lmod_package: Lmod
lmod_steps:
  # Open MPI's package brings in Environment Modules, which outranks Lmod unless Lmod is chosen.
  - unless: >-
      readlink /etc/alternatives/modules.sh | grep -q /lmod/ &&
      LC_ALL=C alternatives --display modules.sh | grep -q 'status is manual'
    run: alternatives --set modules.sh /usr/share/lmod/lmod/init/profile
    undo: test ! -L /etc/alternatives/modules.sh || alternatives --auto modules.sh
service_packages:
  ldap: [sssd-ldap, sssd-tools, sssd-dbus, sssd-client, authselect, openldap-clients]
  nfs: [nfs-utils]
  autofs: [autofs]
  selinux: [policycoreutils-python-utils]
  tls: [ca-certificates]
  sasl: [cyrus-sasl-plain]
packages_from_elsewhere:
  Lmod: enable the repositories EPEL and CRB, or install it yourself
  apptainer: enable the repository EPEL, or install it yourself

sssd_services: [nss, pam]
sssd_steps:
  # A site's own profile, such as a hardened copy of the profile sssd, stays if it uses SSSD.
  - unless: grep -q '^auth.*pam_sss' /etc/pam.d/password-auth && grep -q '^passwd:.*sss' /etc/nsswitch.conf
    run: authselect select sssd --force --backup=before-torsion
    undo: authselect backup-restore before-torsion && authselect backup-remove before-torsion
sssd_config_mode: "0600"
