# Packs conda-forge's Apptainer as apptainer.deb in the given directory, since Debian has none.
set -euo pipefail
umask 022
target=$1 version=1.4.5

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
micromamba create --quiet --yes --no-deps --prefix "$work/conda" --channel conda-forge \
    "apptainer=$version"

# Apptainer finds its own files from wherever its program is.
root=$work/package
mkdir -p "$root"/{DEBIAN,usr/bin,opt/apptainer/var/apptainer/mnt/session}
(cd "$work/conda" && cp -r --parents bin/apptainer etc/apptainer libexec/apptainer "$root/opt/apptainer")
chmod -R go=rX "$root"
ln -s /opt/apptainer/bin/apptainer "$root/usr/bin/apptainer"
cat >"$root/DEBIAN/control" <<END
Package: apptainer
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: Torsion's test hosts
Depends: libseccomp2, squashfs-tools, squashfuse
Description: Apptainer without setuid, for the test hosts
END
dpkg-deb --root-owner-group -Znone --build "$root" "$target/apptainer.deb"
