"""What a shot is worth, given a model."""
