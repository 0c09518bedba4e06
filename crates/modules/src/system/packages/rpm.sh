# shellcheck shell=sh
# Names the package manager, $1 if the host has it, and says which of the other arguments are installed.
for manager in "$1" dnf yum dnf5 ''; do
    ! command -v "$manager" >/dev/null || break
done
shift
printf '\0manager\0%s' "$manager"
case $(readlink -f -- "$(command -v "$manager")") in */dnf5) printf '\0dnf5\0' ;; esac
# One process answers for the usual case, in which all are plain names and all are there.
if [ $# != 0 ] && rpm -q --quiet -- "$@" 2>/dev/null; then
    case $* in *.rpm* | *[*?[]*) ;; *) printf '\0all\0' && exit ;; esac
fi
for name; do
    case $name in
    @*) false ;;
    *.rpm) package=$(rpm -qp --nosignature -- "$name" 2>/dev/null) && rpm -q --quiet -- "$package" ;;
    *) rpm -q --quiet -- "$name" || rpm -q --quiet --whatprovides -- "$name" ;;
    esac >/dev/null 2>&1 && printf '\0installed %s\0' "$name"
done
exit 0
