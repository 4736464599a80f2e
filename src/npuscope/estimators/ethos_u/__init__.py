"""The Ethos-U65 of the i.MX 93."""
