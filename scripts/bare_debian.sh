# shellcheck shell=bash
# A minimal Debian system in a temporary folder, where `expect` runs its commands as a user without
# rights. Needs root, and a Debian host, whose mirror it uses.

# shellcheck source=scripts/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/expect.sh"
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Every mount is made in a namespace that ends with its command, so none lies under this folder when
# it is removed.
work=$(mktemp --directory)
trap 'rm -rf --one-file-system "$work"' EXIT
tree=$work/tree
home='/home/some one'
isolated=(unshare --mount --pid --fork --kill-child)

# Takes a variant of mmdebstrap's, such as essential or apt, and a suite, by default the host's.
make_tree() {
  local host_suite mirror
  install_packages mmdebstrap iproute2
  host_suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  local suite=${2:-$host_suite}
  # shellcheck disable=SC2016  # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $host_suite" | sed -n 1p)
  if [[ -z $mirror ]]; then
    echo "apt knows no Debian mirror for $host_suite. Run apt-get update on Debian" >&2
    exit 2
  fi
  echo "Making a minimal Debian $suite" >&2
  "${isolated[@]}" mmdebstrap --quiet --mode=root --variant="$1" "$suite" "$tree" "$mirror"
  install --directory --owner=65534 --group=65534 "$tree$home"
  # As Debian's installer does. Without it, these names are asked of a name server.
  echo "127.0.0.1 localhost $(uname --nodename)" >"$tree/etc/hosts"
}

# With the host's network, for apt, and with terminals of its own.
as_root() {
  # shellcheck disable=SC2016  # The inner shell expands them.
  unshare --mount sh -c 'mount -t devpts devpts "$0/dev/pts" && exec "$@"' "$tree" \
    "${isolated[@]}" --mount-proc=/proc --root="$tree" --wd=/root \
    env --ignore-environment HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin \
    DEBIAN_FRONTEND=noninteractive "$@"
}

# The only network is a loopback interface of its own.
as_user() {
  unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    "${isolated[@]}" --mount-proc=/proc --root="$tree" --wd="$home" \
    setpriv --reuid=65534 --regid=65534 --clear-groups \
    env --ignore-environment HOME="$home" PATH=/usr/bin:/bin timeout 120 "$@"
}
runner=(as_user)
