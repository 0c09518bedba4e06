# shellcheck shell=sh
# Lists the installed packages of each manager that is named and that the host has, a line each, with tabs between fields.
for manager in "$@"; do
    case $manager in
    apt)
        command -v dpkg-query >/dev/null || continue
        printf '\0apt\0'
        # shellcheck disable=SC2016 # dpkg-query's own variables
        dpkg-query --show --showformat '${Package}\t${Version}\t${Architecture}\t${Section}\t${Status}\n' || exit
        ;;
    rpm)
        command -v rpm >/dev/null || continue
        printf '\0rpm\0'
        rpm -qa --queryformat '%{NAME}\t%{VERSION}\t%{RELEASE}\t%{EPOCH}\t%{ARCH}\n' || exit
        ;;
    pacman) ! command -v pacman >/dev/null || { printf '\0pacman\0' && pacman -Q; } || exit ;;
    apk) ! command -v apk >/dev/null || { printf '\0apk\0' && apk info -v; } || exit ;;
    esac
done
