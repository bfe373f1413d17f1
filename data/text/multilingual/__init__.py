"""Mandarin, Japanese and English in Style-Bert-VITS2's phones and tones."""
