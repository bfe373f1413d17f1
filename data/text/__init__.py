"""From text to symbols, and from symbols to ids."""
