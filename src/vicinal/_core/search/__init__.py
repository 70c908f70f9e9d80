"""What every structure shares: batches of queries, their collectors, and the scan."""
