# shellcheck shell=sh
# Prints something that changes whenever a file does which decides what sudo or su allows, or what it gives a new shell.
cd /etc && LC_ALL=C exec stat -L -c '%n %i %z' passwd group shadow nsswitch.conf login.defs environment default/locale \
    sudoers sudoers.d/* pam.d/* security/*.conf security/limits.d/*
