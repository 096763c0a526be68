"""What the rules on certificates share."""

CHANCE = 0.9
"""The error of guessing among ten classes."""
