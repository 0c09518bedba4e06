# shellcheck shell=sh
# Prints the release's code name and each of apt's one-line-style source lists.
# shellcheck disable=SC1091 # the host's file
[ ! -r /etc/os-release ] || . /etc/os-release
printf '\0codename\0%s' "${UBUNTU_CODENAME:-${VERSION_CODENAME-}}"
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list; do
    if [ -f "$list" ]; then
        printf '\0%s\0' "$list"
        cat -- "$list" || exit
    fi
done
