"""From a prepared survey to posterior draws, in Stan."""
