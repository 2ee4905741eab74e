"""Predictions of held-out clusters, and their scores."""
