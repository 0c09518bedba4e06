# shellcheck shell=sh disable=SC2154
# Looks up peer names and tests peer ports, all at once. Changes nothing.
# Given: names and ports ("host port"), one a line; knock_with_bash, a script; hosts_file; ca_file; and for_change
# and for_restore (yes or empty). For a restore also tools, one a line; runs_from_image; and the runtime's functions.

resolve() {
    found=
    while read -r address _; do
        case "$found " in *" $address "*) ;; *) found="$found${address:+ $address}" ;; esac
    done <<END
$(timeout 3 getent ahosts "$1" 2>/dev/null)
END
    if [ -z "$found" ] && [ "$hosts_file" != /etc/hosts ]; then
        found=$(name=$1 awk '{ sub("#.*", ""); for (i = 2; i <= NF; i++) if ($i == ENVIRON["name"]) printf " %s", $1 }' "$hosts_file")
    fi
    printf 'name %s%s\n' "$1" "$found"
}

knock_with_nc() {
    said=$(timeout 2 nc -vz "$1" "$2" 2>&1)
    status=$?
    # The smaller nc of BusyBox has neither option, and runs a program once it has connected.
    case $said in *'invalid option'* | *'unrecognized option'*)
        said=$(timeout 2 nc "$1" "$2" -e true 2>&1)
        status=$?
        ;;
    esac
    case $status in
    0) said=answered ;;
    124 | 143) said='timed out' ;;
    esac
    printf 'port %s %s %s\n' "$1" "$2" "$(printf %s "$said" | tr '\n' ' ')"
}

# Takes "host port" lines on stdin.
knock_on_all() {
    export LC_ALL=C
    if command -v bash >/dev/null; then
        bash --norc -c "$knock_with_bash"
    elif command -v nc >/dev/null; then
        while read -r host port; do
            knock_with_nc "$host" "$port" &
        done
        wait
    fi
}

while read -r name; do
    [ -z "$name" ] || resolve "$name" &
done <<EOF
$names
EOF
[ -z "$ports" ] || printf '%s\n' "$ports" | knock_on_all
wait

if [ -n "$for_change" ]; then
    grep -rIsHoE -- '(--etcd[-_]servers|ETCD_ENDPOINTS|etcd_endpoints)["=: ]+[^" ]+' \
        /etc/kubernetes /etc/sysconfig /etc/default /etc/systemd/system /etc/calico /etc/cni | sed 's/^/list /'
    for path in "${ca_file%.*}-key.pem" "${ca_file%.*}.key"; do
        [ -n "$ca_file" ] && [ -f "$path" ] && printf 'ca-key %s\n' "$path"
    done
fi

if [ -n "$for_restore" ]; then
    [ -n "$runs_from_image" ] || tools=$(printf '%s\n' "$tools" "$(command -v etcdutl)" "$(command -v etcdctl)")
    # shellcheck disable=SC2034 # exec_program reads it
    variables=ETCDCTL_API=3
    printf '%s\n' "$tools" | while IFS= read -r tool; do
        help=$(exec_program "$tool" snapshot restore --help 2>&1 </dev/null)
        case $help in
        *bump-revision*) printf 'tool bumps %s\n' "$tool" ;;
        *initial-cluster-token*) printf 'tool plain %s\n' "$tool" ;;
        *) continue ;;
        esac
        break
    done
fi
true
