"""Using a trained model: speaking, scoring, recognition, and other tools' formats."""
