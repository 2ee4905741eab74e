"""Bottom-up population maps with intervals."""
