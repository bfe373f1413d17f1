# VITS from scratch, with the paper's larger and slower decoder (Piper's "high"). It needs a GPU.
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

model:
  speaker_channels: 256
  decoder:
    channels: 512
    upsample_rates: [8, 8, 2, 2]  # their product must equal audio.hop_length
    upsample_kernels: [16, 16, 4, 4]
    resblock_type: 1
    resblock_kernels: [3, 7, 11]
    resblock_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]

optimizer_params:
  lr: 2.0e-4            # the generator's learning rate
discriminator_optimizer_params:
  lr: 2.0e-4
