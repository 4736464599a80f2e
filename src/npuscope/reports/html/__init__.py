"""HTML reports: fragments for the hub's pages, and whole files that open offline."""
