"""What `tenon profile` records and reports. Internal."""
