"""Task-independent trainable models: the CRF, its encoder, classifiers and calibration."""
