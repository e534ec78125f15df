#!/bin/sh
# say-once.sh FILE KNOWN COMMAND...: become COMMAND, and show each of its warnings only once.
# FILE keeps the warnings of a run, so that the next run leaves those out too. Two warnings are the
# same if they differ only in their figures and in the artifacts that they name.
# A warning that starts with the words KNOWN, if there are any, is never shown.
set -eu
said=$1 known=$2
shift 2
pipes=$(mktemp -d)
mkfifo "$pipes/errors"
(
	# It outlives a stop, to pass on the last words of the step that was stopped.
	trap '' INT TERM
	exec awk -v said="$said" -v known="$known" '
		BEGIN { while ((getline line < said) > 0) earlier[line]; close(said); printf "" > said }
		!/^gemb: warning: / { print; fflush(); next }
		known != "" && index($0, "gemb: warning: " known) == 1 { next }
		{
			key = $0
			gsub(/run-[0-9a-f]+\/(full-|scored-)?/, "", key)
			gsub(/ [0-9][0-9.,]*/, " ", key)
			if (key in tonight) next
			tonight[key]
			print key > said
			if (!(key in earlier)) { print; fflush() }
		}'
) <"$pipes/errors" >&2 9>&- &
exec 2>"$pipes/errors"
rm -r "$pipes"
exec "$@"
