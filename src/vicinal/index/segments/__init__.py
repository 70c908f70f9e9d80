"""What an index holds: segments that never change, and a snapshot of them."""
