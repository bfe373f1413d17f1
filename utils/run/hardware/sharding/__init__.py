"""FSDP and DeepSpeed, for a script with one network."""
