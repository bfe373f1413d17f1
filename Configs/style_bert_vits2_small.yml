# Style-Bert-VITS2 for a CPU, from scratch: several speakers, styles and BERT features.
# It needs `pip install ".[style-bert-vits2]"`, and downloads one BERT of 0.7 GB.
# Its decoder is told the pitch, so Style-Bert-VITS2's own program cannot run it.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 5}  # for the demo only; a plain 45 is enough on two CPU cores
max_steps: null         # the run also ends after this many steps; null is no limit
batch_seconds: 14       # seconds of audio in a batch
pretrained_model: null  # a voice to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  phonemizer: multilingual  # reads Japanese, Mandarin and English; espeak reads other languages
  language: en          # for rows that name no language

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.3            # a briefly trained voice is clearer with less than the usual 0.6 and 0.8
  duration_noise: 0.5
  sdp_ratio: 0.2        # the stochastic duration predictor's share

log_every: 100          # steps between records of the losses
validate_every: 2000    # steps between validations
dataset_params:
  val_max_clips: 16     # the most clips to hold out for validation
  sub_folders: styles   # in a corpus without a list, sub-folders name styles and not speakers
styles_within_speakers: true  # or the style vectors would decide who speaks

segment_frames: 48      # the length of the pieces of audio that the decoder trains on
average_steps: 300      # the stored model averages the weights over about this many steps
model:
  hidden_channels: 96
  latent_channels: 32
  speaker_channels: 32
  lone_speaker_vector: true
  posterior_input: mel
  posterior_layers: 3
  flow_type: transformer
  flow_couplings: 2
  flow_layers: 1
  duration_predictor: both
  duration_dropout: 0.3
  inputs:               # what the text encoder reads beside the symbols
    tones: true
    languages: true
    bert:
      zh: google-bert/bert-base-multilingual-cased
      ja: google-bert/bert-base-multilingual-cased
      en: google-bert/bert-base-multilingual-cased
    style: resemblyzer
  text_encoder: {layers: 3, inner_channels: 192, speaker_layer: 2}
  source_filter: {channels: 192, layers: 4, pitch_channels: 64, pitch_layers: 3}
discriminator: null     # the mel and stft losses are energy distances, which need none
duration_discriminator: {kind: conv}
alignment_noise: 0.02   # lets the alignment search explore at first,
even_pace_weight: 150   # and keeps it near an even pace meanwhile
alignment_noise_steps: 500

loss_weights: {mel: 40, stft: 20, waveform: 20, pulse_shape: 40, pitch: 20, duration_adversarial: 0.2}

optimizer_params:
  method: muon
  lr: 3.0e-3
  weight_decay: 0.05
  max_grad_norm: 100
  warmup_steps: 50
  epoch_decay: 1
  decay_start: 1500     # from this step, the learning rate falls linearly,
  decay_steps: 3200     # for this many steps,
  decay_to: 0.05        # to this share of lr
  parts:                # the alignment comes from the symbols, before other parts can do without it
    flow: {start_step: 600}
    inputs.bert: {start_step: 600, lr_scale: 0.03}
    inputs.style: {lr_scale: 0.3}
duration_discriminator_optimizer_params: {lr: 5.0e-4, epoch_decay: 1}
