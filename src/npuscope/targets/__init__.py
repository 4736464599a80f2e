"""The chips: one TOML file each, in `chips/` or in the user's data folder."""
