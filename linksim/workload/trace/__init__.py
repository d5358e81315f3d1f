"""What all models' traces share: times, classes, recording gaps, replay and resampling."""
