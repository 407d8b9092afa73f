"""Data splits, paired runs, the budget and the promotion rule."""
