"""What-if changes to a graph, made to be estimated. New weights have the right size but were never trained."""
