"""Changes to a graph. `advise` and `fit` estimate the very edits that `optimize` writes."""
