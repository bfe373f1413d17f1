"""Other tools' model files, read and written."""
