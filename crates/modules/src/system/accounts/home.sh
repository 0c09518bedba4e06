# shellcheck shell=sh
# Makes the missing home directory $1 for the owner $2 from the skeleton $3, with the mode that useradd would give.
set -e
mask=022 mode=
if [ -r /etc/login.defs ]; then
    while read -r setting value _; do
        case $setting in
        UMASK) mask=$value ;;
        HOME_MODE) mode=$value ;;
        esac
    done </etc/login.defs
fi
mkdir -p -- "$(dirname -- "$1")"
(umask "$mask" && mkdir -- "$1")
[ ! -d "$3" ] || cp -RP --preserve=mode,timestamps -- "$3/." "$1"
chmod -- "${mode:-$(printf %o $((0777 & ~0$mask)))}" "$1"
chown -hR -- "$2" "$1"
