"""Cutting a map into settlements, or into contiguous areas with like numbers of people."""
