#!/bin/sh
# Builds the image that the container tests use, unless podman has it. Needs root, podman and debootstrap.
# It comes from the system's own package mirror, because no image registry may be reachable.
set -eu
image=localhost/agentgauge-test:1
podman image exists "$image" && exit 0

. /etc/os-release
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" | head -n 1)
[ "$ID" = ubuntu ] && components=main,universe || components=main
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
# The image needs no safety against power cuts, and syncing is most of dpkg's time.
mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io > "$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
debootstrap --variant=minbase --components="$components" --include=python-is-python3,python3-pytest,git \
    "$VERSION_CODENAME" "$root" "$mirror" > /dev/null
rm -rf "$root/var/cache/apt" "$root/var/lib/apt/lists" "$root/usr/share/doc" "$root/usr/share/locale"
tar -C "$root" -c . | podman import --quiet \
    --change ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin - "$image"
