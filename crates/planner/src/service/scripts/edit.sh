# shellcheck shell=sh
# Replaces files in three passes: check them all, write each new one beside the old, then swap them in.
# A file is known by its SHA-256, or by the word "absent".

umask 022
stamp=$(date -u +%Y%m%dT%H%M%SZ)

# Sets `sum`.
fingerprint() {
  sum=absent
  [ ! -e "$1" ] || sum=$(sha256sum <"$1")
  sum=${sum%% *}
}

# Sets the names that belong to a path. They are hidden and end in no suffix that systemd reads.
locate() {
  file=$(readlink -m -- "$1")
  directory=${file%/*}/
  staged=$directory.${file##*/}.quorate-new
  backup=$directory.${file##*/}.quorate-$stamp
}

# expect PATH FINGERPRINT...
expect() {
  path=$1
  shift
  fingerprint "$path"
  case " $* " in
    *" $sum "*) ;;
    *)
      echo "$path has changed since it was read, so no file was edited" >&2
      exit 1
      ;;
  esac
}

# stage PATH FINGERPRINT <CONTENT
stage() {
  fingerprint "$1"
  if [ "$sum" = "$2" ]; then
    cat >/dev/null
    return
  fi
  locate "$1"
  # A stopped pod's manifest may hold secrets, and kubeadm keeps its own from other users too.
  case $directory in */quorate/) umask 077 ;; *) umask 022 ;; esac
  [ -d "$directory" ] || mkdir -p -- "$directory" || return
  if [ -e "$staged" ] || [ -L "$staged" ]; then rm -f -- "$staged" || return; fi
  # The copy brings the owner, mode, ACL and SELinux label.
  if [ -e "$file" ]; then cp -a -- "$file" "$staged" || return; fi
  cat >"$staged" && flush "$staged" || return
  fingerprint "$staged"
  [ "$sum" = "$2" ] || {
    echo "$staged was not written in full" >&2
    return 1
  }
}

unstage() {
  for path; do
    locate "$path"
    rm -f -- "$staged"
  done
}

flush() {
  dd if=/dev/null of="$1" conv=notrunc,fsync status=none 2>/dev/null || sync
}

# commit PATH FINGERPRINT
commit() {
  fingerprint "$1"
  [ "$sum" != "$2" ] || return 0
  locate "$1"
  is_new=true
  if [ -e "$file" ]; then
    is_new=false
    while [ -e "$backup" ]; do backup=$backup+; done
    cp -a -- "$file" "$backup" && flush "$backup" || return
  fi
  if [ "$2" = absent ]; then
    rm -f -- "$file" || return
  elif ! mv -f -- "$staged" "$file" 2>/dev/null; then
    # Nothing can be renamed over a bind mount.
    cat -- "$staged" >"$file" && flush "$file" && rm -f -- "$staged" || return
  elif "$is_new" && command -v restorecon >/dev/null; then
    restorecon -- "$directory" "$file" 2>/dev/null
  fi
  # Before coreutils 8.24 this flushes every file system, which serves too.
  sync -- "$directory" 2>/dev/null || sync
}
