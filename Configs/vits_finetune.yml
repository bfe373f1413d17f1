# Trains a published VITS voice further. The result is still a VITS, which other tools can train.
# For a new voice on a CPU, vits_quick.yml gives a far cleaner one in the same time.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 5}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 4           # clips in a batch, for each process; raise it on a GPU

# One of our runs, a Piper .onnx or .ckpt, an original VITS .pth, or a transformers VitsModel.
# auto downloads an English Piper voice with a pitch like your speaker's.
pretrained_model: auto

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.4            # a briefly trained voice is clearer with less than the usual 0.667 and 0.8
  duration_noise: 0.4

log_every: 25           # steps between records of the losses
save_every: 250         # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ
  val_max_clips: 16     # the most clips to hold out for validation

segment_frames: 48      # the length of the pieces of audio that the decoder trains on
model:                  # its sizes come from pretrained_model
  duration_dropout: 0.1
  text_encoder:
    dropout: 0
discriminator:          # a light one, unless pretrained_model brings its own
  resolutions: [512, 2048]  # spectrogram discriminators learn faster than those on the waveform
  periods: [2, 3, 5]
  channels: 128

loss_weights:
  mel: 30
  stft: 15
  kl: 0.25              # more would pull the new speaker's latent frames back to the old speaker's
pace_weight: 5          # without it the voice speaks too fast

# Training goes in stages. At first, only the posterior encoder, the flow and the decoder change.
optimizer_params:
  lr: 5.0e-4
  warmup_steps: 15
  decay_start: 500      # from this step, the learning rate falls linearly,
  decay_steps: 300      # for this many steps,
  decay_to: 0.2         # to this share of lr
  parts:
    decoder: {lr_scale: 0.5}
    durations: {start_step: 350, lr_scale: 0.3}      # once the alignments can be trusted
    text_encoder: {start_step: null, lr_scale: 0.1}  # frozen, unless the text is new to it
discriminator_optimizer_params:
  lr: 5.0e-4
  start_step: 450       # the discriminator learns alone at first
adversarial_start: 500  # from this step, the generator learns from it
