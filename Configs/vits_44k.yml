# VITS from scratch, with Piper's "medium" networks adapted to 44.1 kHz.
# docs/configuration.md describes every key. Hardware and precision come from `accelerate config`.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 2}  # only the demo has a limit, unless you write a plain number

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_5000
pretrained_model: null  # a voice to start from; its sizes replace those below
load_only_params: true  # false takes its optimiser state too

epochs: null       # the first limit reached ends the run
max_steps: null

batch_size: 8      # clips per process and batch; raise it on a GPU
batch_seconds: null  # seconds of padded audio per batch, used when batch_size is null
gradient_accumulation_steps: 1
segment_frames: 32 # how much of each clip the decoder and the discriminators see
max_bad_steps: 5   # this many non-finite updates in a row stop the run

seed: 1234
log_every: 5       # intervals are in steps
validate_every: 500  # null never validates
save_every: 500
keep_checkpoints: 3
keep_models: false # true keeps each save's inference weights, in models/
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
validation_samples: 2  # clips spoken and plotted at each validation
best_by: loss  # what chooses best/: the mel loss, or a score such as word_error
patience: null # stop after this many validations without a new best
scoring:
  scores: []   # to log at each validation, such as [word_error, similarity]
  clips: 16
  recogniser: null  # null is wav2vec2-base-960h for English, and whisper-small otherwise

repo_id: null      # a Hugging Face repository, as owner/name, to back the run up to
backup:
  private: true
  corpus: false    # true sends the recordings too

text:  # null takes the pretrained model's, and without one espeak and en-us
  phonemizer: null  # espeak, multilingual, characters, letters, or none (symbols with spaces)
  language: null    # an espeak-ng code, such as de
  other_languages: null  # those that a row may choose instead, such as [de, fr]
  dictionary: null  # a file of word|pronunciation lines
  merge_n: null

synthesis:  # how the model speaks by default; null is the pretrained model's, or 1, 0.667 and 0.8
  speed: null
  noise: null
  duration_noise: null
  sdp_ratio: null  # with both duration predictors, the stochastic one's share

audio:
  sample_rate: 44100  # recordings are resampled to this
  n_fft: 2048
  win_length: 2048
  hop_length: 512     # the product of model.decoder.upsample_rates
  n_mels: 128
  f_min: 0
  f_max: null         # null is half the sample rate
  mel_convention: vits

dataset_params:
  columns: null       # null detects them; or name them, as in [audio, speaker, text]
  separator: null     # null detects it
  encoding: null      # null is UTF-8, or what a byte-order mark says
  sub_folders: speakers  # or styles: what they name in a corpus without a list
  max_seconds: 30     # longer clips are named and left out
  trim_silence: false # true leaves 0.1 s before and after the speech
  loudness: null      # a level in LUFS, such as -23, to bring every clip to
  val_fraction: 0.02
  val_max_clips: 64
  group_by_length: true  # false shuffles plainly, and computes more padding
  fixed_shapes: null     # null pads to a few sizes on a GPU, or when compiled
  loader_workers: null   # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null        # null is ~/.cache/voxloop

model:
  hidden_channels: 192
  latent_channels: 192
  speaker_channels: 512  # used when the corpus has several speakers
  lone_speaker_vector: false
  posterior_layers: 16
  posterior_input: linear  # or mel
  flow_type: wavenet  # or transformer
  flow_couplings: 4
  flow_layers: 4
  duration_predictor: stochastic  # deterministic, or both
  duration_dropout: 0.5
  inputs:  # beside the symbols; docs/styles.md describes them
    tones: false
    languages: false
    bert: {}     # a model for each language, such as {en-us: google-bert/bert-base-uncased}
    style: null  # resemblyzer switches styles on
  text_encoder:
    layers: 6
    heads: 2
    inner_channels: 768
    kernel_size: 3
    dropout: 0.1
    speaker_layer: null
  decoder:
    channels: 256
    upsample_rates: [8, 8, 8]
    upsample_kernels: [16, 16, 16]
    resblock_type: 2
    resblock_kernels: [3, 5, 7]
    resblock_dilations: [[1, 2], [2, 6], [3, 12]]
style_vectors: null  # your own styles, as an .npz or a style_vectors.npy

discriminator:
  periods: [2, 3, 5, 7, 11]  # one discriminator each, beside the scale discriminator
  channels: 1024
  norm: weight  # or spectral
  resolutions: []  # FFT sizes, with a spectrogram discriminator each
duration_discriminator:
  kind: null   # conv or lstm switches it on
  dropout: 0.1
wavlm_discriminator:
  model: null  # such as microsoft/wavlm-base-plus
  channels: 64

loss_weights:
  mel: 45
  stft: 0
  kl: 1
  duration: 1
  adversarial: 1
  features: 2
  duration_adversarial: 1
  wavlm_adversarial: 1
  wavlm_features: 1
adversarial_start: 0  # the step from which the discriminators count
pace_weight: 0        # within the duration loss; keeps a young voice from hurrying
alignment_noise: 0    # lets alignment search explore at first
alignment_noise_steps: 5000

optimizer_params:  # AdamW
  lr: 2.0e-4
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: null  # null does not clip
  warmup_steps: 0
  epoch_decay: 0.999875  # the rate is multiplied by this after each epoch
  decay_start: 0  # from this step, the rate falls in a line,
  decay_steps: 0  # for this many steps,
  decay_to: 1     # to this share of lr
  start_step: 0
  parts: {}       # such as {text_encoder: {start_step: 1000, lr_scale: 0.1}}
  freeze: []      # parts that never train, such as [decoder]

discriminator_optimizer_params:
  lr: 2.0e-4
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: null
  warmup_steps: 0
  epoch_decay: 0.999875
  decay_start: 0
  decay_steps: 0
  decay_to: 1
  start_step: 0
  parts: {}
  freeze: []

# These two sections take the same keys.
duration_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.999875}
wavlm_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.999875}

rebuild:  # of the parts that an exported pretrained_model lacks
  sentences: 150
  posterior_layers: 6
  posterior_steps: 400
  duration_steps: 100
  always: false
