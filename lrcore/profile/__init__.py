"""What one pass over the raw rows learns about them."""
