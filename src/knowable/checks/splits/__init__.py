"""Whether the held-out rows are as new as the claim says."""
