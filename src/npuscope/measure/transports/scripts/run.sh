# Runs a program in a folder. sshd makes this shell a group leader, so the lease can end all that it starts.
cd "$1" && echo $$ >.leader || exit
shift
"$@"
status=$?
rm -f .leader
exit $status
