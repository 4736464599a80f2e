"""Neutron, in MCX N, the RT700 and i.MX 9."""
