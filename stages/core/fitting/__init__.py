"""What `optimize-qn` and `gossip-avg` minimise, and the FIT that they write."""
