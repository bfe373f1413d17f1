"""What a run keeps of how it was made, and how two runs differ in that."""
