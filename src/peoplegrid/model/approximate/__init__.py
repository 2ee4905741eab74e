"""The approximate fit: expectation propagation over the Stan likelihood, with a normal posterior of the scales."""
