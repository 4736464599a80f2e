# Holds the board and a folder on it for as long as lines keep coming on stdin, and then cleans up.
silence_s=$1
if command -v flock >/dev/null; then
    exec 9<"$lock_folder"
    while flock -n 9; [ $? = 1 ]; do
        echo "npuscope-busy"
        read -r beat || exit
    done
fi
folder=$(mktemp -d "${TMPDIR:-/tmp}/npuscope-XXXXXX") || exit
finish() {
    trap "" HUP INT PIPE TERM
    read -r leader <"$folder/.leader" && kill -9 "-$leader"
    kill "$watchdog"
    # A program that is still dying may add a file while the folder is being removed.
    rm -rf "$folder" || { sleep 1; rm -rf "$folder"; }
} 2>/dev/null
trap finish EXIT
trap exit HUP INT PIPE TERM
# When a cable is pulled, sshd can take hours to notice.
(
    trap "kill \$!; exit" TERM
    while sleep "$silence_s" & wait $!; rm "$folder/.beat"; do :; done
    kill $$
) </dev/null >/dev/null 2>&1 9<&- &
watchdog=$!
echo "npuscope-ready $folder"
while read -r beat; do true >"$folder/.beat"; done 2>/dev/null
