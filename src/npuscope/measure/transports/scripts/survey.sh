# Prints files and facts, each after a line that names it. Each argument is an action and a pattern of paths.
section() { printf "\nnpuscope-section %s\n" "$1"; }
root=${NPUSCOPE_BOARD_ROOT:-}
version_pattern=$1
shift
for word; do
    for path in "$root"${word#*:}; do
        [ -e "$path" ] || continue
        section "${path#"$root"}"
        case $word in
        read:*) tr "\000" "\n" <"$path" ;;
        version:*) tr -c "[:alnum:].+-" "\n" <"$path" | grep -o -E "$version_pattern" | head -n 1 ;;
        esac
    done
done 2>/dev/null
section root; printf %s "$root"
section library; printf %s "${TFLITE_LIBRARY_PATH:-}"
section zero_copy; printf %s "${NEUTRON_ENABLE_ZERO_COPY:-}"
section cores; nproc 2>/dev/null || grep -c ^processor /proc/cpuinfo
section flock; command -v flock
section python
check="import ctypes, hashlib, json, random, subprocess, sys; assert sys.version_info >= (3, 9)"
"${NPUSCOPE_PYTHON:-python3}" -c "$check" 2>/dev/null && printf %s "${NPUSCOPE_PYTHON:-python3}"
section end
