"""Building and searching the k-d tree and its boxes."""
