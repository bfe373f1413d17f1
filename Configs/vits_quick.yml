# Your own voice from ten minutes of recordings, in half an hour on two CPU cores.
# docs/quick-voice.md explains it. docs/configuration.md has the keys that are left at their defaults.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 4.5}  # 30 is enough for a first voice; only the demo has a limit

# auto chooses an English base voice by the corpus's pitch, and none for letters or the demo.
# Or name a Piper or VITS voice in your language, or a quick voice to train on. null takes none.
pretrained_model: auto

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
max_steps: null

text:  # null is the base voice's, or else espeak-ng's American English
  phonemizer: null # characters reads letters, for a language that espeak-ng lacks
  language: null

batch_seconds: 9       # of whole clips, for the text side
segments_per_batch: 10 # pieces of those clips, for the decoder,
segment_frames: 40     # each so long
lesson:  # the base voice's own speech, which is trained on beside the corpus
  sentences: 427
  batch_size: 4

log_every: 100     # intervals are in steps
validate_every: 1000
save_every: 500
average_steps: 500 # the model is the weights' moving average over about so many steps

dataset_params:
  val_max_clips: 16

synthesis:  # how the model speaks by default
  speed: 1
  noise: 0.2
  duration_noise: 0

model:
  quick:
    channels: 192
    text_layers: 2
    flow_layers: 4
    decoder_channels: 256
    decoder_layers: 4
    dropout: 0.2
    input_dropout: 0.15
    flow_steps: 8
    text_guidance: 0.4
    max_contrast: 1.6

discriminator: null  # the energy distance in the mel and stft losses does its work

loss_weights:
  mel: 2
  stft: 1
  waveform: 1
  pulse_shape: 2
  flow: 1
  duration: 0.2
  alignment: 1
  lesson_flow: 1
  lesson_duration: 0.2
  lesson_alignment: 1
alignment_noise: 1  # at first, the alignment search explores around an even pace
alignment_noise_steps: 300

optimizer_params:  # AdamW
  lr: 3.0e-3
  betas: [0.85, 0.99]
  weight_decay: 0.05
  max_grad_norm: 2
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 1000
  decay_steps: 6000
  decay_to: 0.1
