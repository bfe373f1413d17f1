# VITS from scratch at 22.05 kHz, with the networks of Piper's "medium" voices. It needs a GPU.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 8           # clips in a batch, for each process; raise it on a GPU
pretrained_model: null  # a voice to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters

log_every: 5            # steps between records of the losses
validate_every: 500     # steps between validations
save_every: 500         # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ

optimizer_params:
  lr: 2.0e-4            # the generator's learning rate
discriminator_optimizer_params:
  lr: 2.0e-4
