#!/bin/bash
# Builds an Apptainer image from this host's own files, since the test hosts reach no registry.
# It has a shell, Open MPI and the given program, which is /opt/hello in it.
set -euo pipefail
program=$1 image=$2

root=$(mktemp --directory --tmpdir=/var/tmp)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir -p "$root"/{opt,usr/bin,usr/lib,usr/lib64}
ln -s usr/{bin,lib,lib64} "$root"

shopt -s nullglob
tools=(/usr/bin/{sh,cat,grep,sleep,tail,head})
plugins=(/usr/lib/*/openmpi/lib/openmpi*/mca_*.so /usr/lib/*/pmix*/lib/pmix/*.so)
{
    printf '%s\n' "${tools[@]}" "${plugins[@]}"
    ldd "$program" "${tools[@]}" "${plugins[@]}" | grep -o '/[^ ]* (0x' | cut -d' ' -f1
} | sed 's|^/lib|/usr/lib|' | sort -u | xargs cp --dereference --parents --target-directory="$root"
cp --recursive --dereference --parents /etc/openmpi /usr/share/openmpi "$root"
touch "$root"/etc/{passwd,group} # Apptainer adds the user to these.
cp "$program" "$root/opt/hello"
apptainer --quiet build --force --mksquashfs-args '-noD -noF -processors 1 -mem 64M' "$image" "$root"
chmod 644 "$image"
