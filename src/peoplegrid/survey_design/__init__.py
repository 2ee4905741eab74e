"""Choosing where to survey: a probability sample of a frame, its weights, and the intervals to expect."""
