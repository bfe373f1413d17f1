"""The quick voice, which learns from minutes of speech on a CPU."""
