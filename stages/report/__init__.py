"""`gemb report`: artifacts as one page of HTML."""
