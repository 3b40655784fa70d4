"""The default labeller: a neural semi-Markov CRF that segments turns and assigns speech acts."""
