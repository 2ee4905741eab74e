"""A generated island country whose true population is known."""
