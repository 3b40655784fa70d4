"""The generative labellers, which are built from n-gram automata: MGTI, NGT and the HMM."""
