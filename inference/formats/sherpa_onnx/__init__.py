"""Exports for sherpa-onnx, which runs voices on phones and small computers."""
