# shellcheck shell=sh
# On a processor that it does not support, etcd exits unless ETCD_UNSUPPORTED_ARCH has Go's name for that processor.

# Prints Go's name for PROGRAM's processor. The ELF header is read, because a 32-bit program can run on a 64-bit kernel.
go_arch() {
    case $(od -An -tx1 -j18 -N2 -- "$1" 2>/dev/null) in
    ' b7 00') echo arm64 ;;
    ' 28 00') echo arm ;;
    ' 03 00') echo 386 ;;
    ' 00 16') echo s390x ;;
    ' 00 15') echo ppc64 ;;
    ' 15 00') echo ppc64le ;;
    ' f3 00') echo riscv64 ;;
    ' 02 01') echo loong64 ;;
    esac
}
