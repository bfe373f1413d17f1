"""Networks that learn which frames belong to which phones."""
