"""The hub: pages, a REST API, access control, and jobs on a farm of boards."""
