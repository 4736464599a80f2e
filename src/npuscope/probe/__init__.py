"""The part of npuscope that runs on the board.

It is shipped as one zipapp, so it needs only Python 3.9 and its standard library, uses relative imports, and
imports nothing from the rest of npuscope.
"""

FORMAT_KEY = "npuscope_probe"
"""The first key of the probe's output. It holds the version of that format."""
FORMAT_VERSION = 1
