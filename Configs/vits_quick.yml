# Your own voice from ten minutes of recordings, in half an hour on two CPU cores.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 4.5}  # for the demo only; a plain 30 is enough for a first voice
max_steps: null         # the run also ends after this many steps; null is no limit
batch_seconds: 9        # seconds of audio in a batch

# The base voice, which teaches pronunciation. auto downloads an English one, except for the demo.
# You can also name a Piper or VITS voice, or a quick voice to train further. null takes none.
pretrained_model: auto

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.2            # more varies the melody and the timbre, and sounds rougher
  duration_noise: 0     # more varies the rhythm

log_every: 100          # steps between records of the losses
validate_every: 1000    # steps between validations
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ
  val_max_clips: 16     # the most clips to hold out for validation

model:
  quick:                # this section makes the model a quick voice
    text_guidance: 0.4  # more is clearer, and less like the speaker
    max_contrast: 1.6   # the most by which melody and timbre are stretched
lesson:
  sentences: 427        # the base voice reads these, and they are trained on beside your corpus
segment_frames: 40      # the length of the pieces of audio that the decoder trains on
average_steps: 500      # the stored model averages the weights over about this many steps
discriminator: null     # the mel and stft losses are energy distances, which need none
alignment_noise: 1      # lets the alignment search explore at first
alignment_noise_steps: 300

loss_weights:
  mel: 2
  stft: 1
  pulse_shape: 2
  duration: 0.2

optimizer_params:
  lr: 3.0e-3
  betas: [0.85, 0.99]
  weight_decay: 0.05
  max_grad_norm: 2
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 1000     # from this step, the learning rate falls linearly,
  decay_steps: 6000     # for this many steps,
  decay_to: 0.1         # to this share of lr
