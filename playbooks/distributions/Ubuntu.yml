---
# All else is as in Debian.yml. Releases before 24.04 have too old a Python and Redis.
releases: [Ubuntu 24.04]

broken_mpi:
  mpich: MPICH's package starts every process as rank 0 of 1 (Launchpad bug 2072338)

firewall: ufw
packages_from_elsewhere:
  apptainer: run `add-apt-repository ppa:apptainer/ppa`, or name a .deb in pbs_apptainer_package
sssd_config_mode: "0600"
