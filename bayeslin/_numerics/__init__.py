"""Maximise and integrate a density over a few numbers. It knows nothing of regression."""
