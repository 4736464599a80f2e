"""Starts the probe: for the host with `--serve` or `--inventory`, and otherwise for a person."""

import json
import sys

if sys.argv[1:] == ["--serve"]:
    from .serve import serve

    serve()
elif sys.argv[1:] == ["--inventory"]:
    from .inventory import inventory

    print(json.dumps(inventory()))
else:
    from .command_line import main

    sys.exit(main(sys.argv[1:]))
