"""`tenon new`: projects for authors of ops and devices. Internal."""
