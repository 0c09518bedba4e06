#!/bin/sh
# Stands in for yum 3 or dnf5, by the name of this file. `available` has the form of `installed`.

echo "$*" >>calls
self=$(readlink -f "$0")
command=''
refuse() {
    echo "Unknown argument \"$1\" for command \"${command:-dnf5}\"." >&2
    exit 2
}
set -f
for word; do
    # dnf5 has these options only after the commands that they apply to.
    case ${self##*/}:$command:$word in
    dnf5:install:--skip-broken | dnf5:downgrade:--skip-broken) ;;
    dnf5:install:--security | dnf5:update:--security | dnf5:install:--bugfix | dnf5:update:--bugfix) ;;
    dnf5:install:--allowerasing | dnf5:update:--allowerasing | dnf5:downgrade:--allowerasing) ;;
    dnf5:*:--skip-broken | dnf5:*:--security | dnf5:*:--bugfix | dnf5:*:--allowerasing) refuse "$word" ;;
    dnf5:*:--disableexcludes* | dnf5:*:--setopt=skip_missing_names_on_install*) refuse "$word" ;;
    *:-*) ;;
    *::*) command=$word ;;
    *) patterns="${patterns-} $word" ;;
    esac
done

# `install` also upgrades a match that is installed, as yum's does.
while read -r name rest; do
    for pattern in ${patterns-*}; do
        # shellcheck disable=SC2254 # it is a pattern
        case $name in $pattern) ;; *) continue ;; esac
        case $command in
        install) ;;
        update | remove) grep -q "^$name " installed || continue ;;
        *) continue ;;
        esac
        sed -i "/^$name /d" installed
        [ "$command" = remove ] || echo "$name $rest" >>installed
    done
done <available
