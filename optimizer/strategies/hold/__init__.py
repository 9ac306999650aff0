"""The strategy that keeps an apparatus at a moving optimum."""
