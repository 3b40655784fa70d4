"""Set classifiers for the frames and cases of segments, and for acts annotated without spans."""
