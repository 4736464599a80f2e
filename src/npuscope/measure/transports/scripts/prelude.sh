# Goes before every other script. Their text is fixed, and all values come as lines on stdin, so that no name
# or option is ever parsed as code: variables, "--", then arguments, each after a "=", and an empty line.
lock_folder=${TMPDIR:-/tmp}
set --
while IFS= read -r word && [ -n "$word" ]; do set -- "$@" "${word#=}"; done
while [ $# -gt 0 ] && [ "$1" != -- ]; do export "$1"; shift; done
shift
