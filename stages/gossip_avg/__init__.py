"""`gemb gossip-avg`: dual averaging among ranks that talk to their neighbours."""
