"""What `tenon bench` runs. Internal."""
