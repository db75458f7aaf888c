# The root file system of a host with its own kernel. Unpacking packages under that kernel would
# take many minutes, so they are installed here, and their services are left off.
set -euo pipefail
umask 022
target=$1 image=$4 repository=$5 package_list=$6 apptainer=$7 modules=$8

root=$target/root
cp --archive "$image" "$root"
mount --mkdir --bind "$repository" "$root/srv/repo"
mount -t proc proc "$root/proc"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
bash "$apptainer" "$root/tmp"
echo 'postfix postfix/main_mailer_type select No configuration' | chroot "$root" debconf-set-selections
chroot "$root" apt-get update
chroot "$root" apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    $(<"$package_list") /tmp/apptainer.deb
chroot "$root" dpkg --purge postfix  # site.yml refuses a head that already has a mail server.
rm "$root/usr/sbin/policy-rc.d" "$root/tmp/apptainer.deb"
umount "$root/srv/repo" "$root/proc"

systemctl --root="$root" disable autofs chrony firewalld nfs-{server,blkmap} redis-server \
    rpcbind{,.socket} sssd
# This kernel has no nftables for IP.
chroot "$root" update-alternatives --set iptables /usr/sbin/iptables-legacy
chroot "$root" update-alternatives --set ip6tables /usr/sbin/ip6tables-legacy
sed -i 's/^FirewallBackend=.*/FirewallBackend=iptables/' "$root/etc/firewalld/firewalld.conf"

mkdir -p "$root/usr/lib/modules"
cp --archive "$modules" "$root/usr/lib/modules"
chroot "$root" depmod "$(basename "$modules")"

mkfs.ext4 -q -d "$root" "$target/disk.img" 4G
rm -rf --one-file-system "$root"
