"""`gemb sample-quantize`: mini-batches as files, over sockets, or by direct memory writes."""
