"""Results other than a profile. They hold data only, so that reports can show them."""
