"""Next-act predictors, surprisal ranking and the flow graph."""
