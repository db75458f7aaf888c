# Run one host until it powers off. Started in its directory, cgroups and a private mount namespace.
set -eu
name=$1 shared_home=$2

layers=.
if [ -e volume.img ]; then
    layers=volume
    mount --mkdir -o loop volume.img volume
    echo $$ >volume.holder
fi
mount -t overlay "$name" -o "lowerdir=image,upperdir=$layers/changes,workdir=$layers/work" root
mount --mkdir -t tmpfs nspawn /run/systemd/nspawn

while true; do
    status=0
    systemd-nspawn --quiet --boot --directory=root --machine="$name" --register=no --keep-unit \
        --network-namespace-path="$PWD/network" --bind="$shared_home:/srv/home" \
        --bind-ro="$(readlink repository):/srv/repo" \
        --resolv-conf=off --timezone=off --link-journal=no --console=read-only || status=$?
    # systemd-nspawn exits with 133 when the host asks for a reboot.
    [ "$status" = 133 ] || exit "$status"
    # No cgroup outlasts a real reboot.
    find $(cat cgroups) -mindepth 1 -depth -type d -delete || true
done
