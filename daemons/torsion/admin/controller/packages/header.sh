#!/bin/sh
# Torsion @RELEASE@: the @PACKAGE@ package, for @MACHINE@ and Python @PYTHONS@.
# Run it with --help. What follows this script is a zip archive.

# The checksum is that of this whole file without it.
start='
import hashlib, runpy, sys
checksum, path = sys.argv[1:3]
with open(path, "rb") as package:
    content = package.read().replace(checksum.encode(), b"", 1)
if hashlib.sha256(content).hexdigest() != checksum:
    sys.exit(path + " is damaged or cut short: its checksum is wrong. Copy it here again.")
del sys.argv[:2]
runpy.run_path(path, run_name="__main__")
'
checksum=@SHA256@

fits() {
    "$1" -I -S -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] not in sys.argv)' \
        @PYTHONS@ </dev/null 2>/dev/null
}

if [ ! -f "$0" ] || [ "${0##*/}" = sh ] || [ "${0##*/}" = bash ]; then
    echo "This package cannot be read from a pipe. Save it as a file, and run that." >&2
    exit 1
fi
python=$TORSION_PYTHON
if [ -z "$python" ]; then
    # The distribution's own comes first, since every user can run it.
    for place in /usr/bin/ ""; do
        for version in 3 @PYTHONS@; do
            if [ -z "$python" ] && fits "${place}python$version"; then
                python=${place}python$version
            fi
        done
    done
fi
if fits "${python:=python3}"; then
    exec "$python" -I -S -c "$start" "$checksum" "$0" "$@"
fi
echo "$0: this package needs one of Python @PYTHONS@, and $python is" \
    "$("$python" --version 2>&1 </dev/null || echo "(not to be run)")." \
    "Install one, or give its path in TORSION_PYTHON." >&2
exit 1
