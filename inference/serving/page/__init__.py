"""The page at the server's root, on which a person records, reviews and listens."""
