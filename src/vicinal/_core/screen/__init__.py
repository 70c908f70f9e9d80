"""The screen of Euclidean distances and inner products, which stands in front of brute force."""
