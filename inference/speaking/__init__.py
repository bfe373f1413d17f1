"""From documents to finished audio: narration, the engines that speak, and audio files."""
