"""What a person listens to on the page of serve.py: a run's saves, and two voices blindly."""
