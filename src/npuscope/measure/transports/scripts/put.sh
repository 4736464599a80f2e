# Unpacks the rest of stdin into a folder.
cd "$1" && tar -xf -
