# shellcheck shell=sh disable=SC2154
# Looks up peer names and knocks on peer ports, all at once. Changes nothing.
# Given: names and ports ("host port"), one a line; hosts_file; binary; ca_file; and for_change, for_restore (yes or empty).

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

# On a swamped host the time may run out before the call is made, or after it is answered. Neither is a firewall.
dial() {
    for _ in 1 2 3; do
        # shellcheck disable=SC2016
        said=$(LC_ALL=C timeout 2 bash -c 'echo dialling; exec 3<>"/dev/tcp/$0/$1" && echo answered' "$1" "$2" 2>&1)
        status=$?
        case $said in
        *answered) return 0 ;;
        *dialling*) return "$status" ;;
        esac
    done
    return 1
}

knock() {
    if command -v bash >/dev/null; then
        dial "$1" "$2"
    elif command -v nc >/dev/null; then
        said=$(LC_ALL=C timeout 2 nc -vz "$1" "$2" 2>&1)
    else
        return
    fi
    case $?:$said in
    0:*) state=open ;;
    *refused*) state=closed ;;
    124:* | 143:* | *'No route'* | *unreachable* | *'timed out'* | *'not permitted'*) state=blocked ;;
    *) return ;;
    esac
    printf 'port %s %s %s\n' "$1" "$2" "$state"
}

while read -r name; do
    [ -z "$name" ] || resolve "$name" &
done <<EOF
$names
EOF
while read -r host port; do
    [ -z "$host" ] || knock "$host" "$port" &
done <<EOF
$ports
EOF
wait

if [ -n "$for_change" ]; then
    grep -rIsHoE -- '(--etcd[-_]servers|ETCD_ENDPOINTS|etcd_endpoints)["=: ]+[^" ]+' \
        /etc/kubernetes /etc/sysconfig /etc/default /etc/systemd/system /etc/calico /etc/cni | sed 's/^/list /'
    for path in "${ca_file%.*}-key.pem" "${ca_file%.*}.key"; do
        [ -n "$ca_file" ] && [ -f "$path" ] && printf 'ca-key %s\n' "$path"
    done
fi

if [ -n "$for_restore" ]; then
    for tool in "${binary%/*}/etcdutl" "${binary%/*}/etcdctl" "$(command -v etcdutl)" "$(command -v etcdctl)"; do
        help=$(ETCDCTL_API=3 "$tool" snapshot restore --help 2>&1)
        case $help in
        *bump-revision*) printf 'tool bumps %s\n' "$tool" ;;
        *initial-cluster-token*) printf 'tool plain %s\n' "$tool" ;;
        *) continue ;;
        esac
        break
    done
fi
true
