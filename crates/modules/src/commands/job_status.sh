# shellcheck shell=sh
# Reports on a job, or removes it. Arguments: the job's ID; "remove" or "".
job=${ANSIBLE_ASYNC_DIR:-$HOME/.ansible_async}/$1
printf '\0directory\0%s' "$job"
[ -f "$job/description" ] || exit 0
printf '\0description\0'
cat -- "$job/description"
[ -z "$2" ] || exec rm -rf -- "$job"
[ -f "$job/end" ] || exit 0
for name in start end status; do
    read -r value <"$job/$name"
    printf '\0%s\0%s' "$name" "$value"
done
cat -- "$job/stderr" >&2
printf '\0content\0'
exec cat -- "$job/stdout"
