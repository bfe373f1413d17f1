# A small Vocos that starts from the mel's own magnitudes.
# The discriminator joins for the last third of 20 minutes on two CPU cores.
# docs/vocoders.md explains the recipes, and docs/configuration.md describes every key.

# The two lines to change for a real run:
train_data: demo   # any corpus, or just a folder of audio
max_minutes: {demo: 1}  # 20 is enough on two CPU cores; only the demo has a limit

val_data: null     # null holds out a few training clips
teacher_mels: null # a folder of an acoustic model's <id>.npy, to train on in place of real mels
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_5000
pretrained_model: null  # a vocoder to start from; its sizes replace those below
load_only_params: true  # false takes its optimiser state too

epochs: null       # an epoch is one segment of each clip; the first limit reached ends the run
max_steps: null

batch_size: 5      # segments per process and batch
batch_seconds: null
gradient_accumulation_steps: 1
segment_frames: 48
max_bad_steps: 5   # this many non-finite updates in a row stop the run

seed: 1234
log_every: 50      # intervals are in steps
validate_every: 1000  # null never validates
save_every: 1000
keep_checkpoints: 3
keep_models: false
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
validation_segments: 4  # of each held-out clip, the same every time
validation_samples: 2   # clips copied and plotted at each validation,
sample_seconds: 4       # up to this length
log_parameters: false   # true sends each tensor's statistics to TensorBoard then
best_by: loss      # what chooses best/: the validation loss, or a score such as pesq
patience: null     # stop after this many validations without a new best
scoring:
  scores: []       # to log at each validation, such as [stoi, pesq]
  clips: 16

repo_id: null      # a Hugging Face repository, as owner/name, to back the run up to
backup:
  private: true
  corpus: false

audio:  # the mel definition, which has to be the acoustic model's; this is HiFi-GAN's
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 80
  f_min: 0
  f_max: 8000
  mel_convention: hifigan

dataset_params:
  columns: null
  separator: null
  encoding: null
  sub_folders: speakers
  max_seconds: 30     # longer recordings are divided
  trim_silence: false
  loudness: null      # a level in LUFS, such as -23, to bring every clip to
  val_fraction: 0.02
  val_max_clips: 64
  group_by_length: false  # segments are all equally long
  fixed_shapes: null      # a segment has one shape anyway
  loader_workers: null    # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null         # null is ~/.cache/voxloop

model:
  vocos:
    channels: 256
    inner_channels: 768
    layers: 6
    mel_prior: true

discriminator:  # any kinds may be combined
  periods: [2, 3]
  scales: 0
  scale_design: hifigan  # hifigan, melgan or vits
  resolutions: [512]  # FFT sizes
  dilated_layers: 0  # Parallel WaveGAN's has 9
  windows: []  # random windows, in samples, such as [512, 1024, 2048, 4096, 8192]
  channels: 128
  norm: weight  # or spectral
separate_discriminator_batch: false  # true shows it other clips than the generator learns from

loss_weights:  # the last two are sums over the discriminators
  mel: 3
  stft: 1
  subband_stft: 0
  phase: 2
  adversarial: 0.1
  features: 0.2
stft_sizes: [256, 1024, 2048]
adversarial_criterion: least_squares  # least_squares or hinge
adversarial_start: 4550  # the generator ignores the discriminator before this step

optimizer_params:  # AdamW
  lr: 1.5e-3
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: 1  # null does not clip
  warmup_steps: 50
  epoch_decay: 1  # the rate is multiplied by this after each epoch
  decay_start: 2000  # from this step, the rate falls in a line,
  decay_steps: 3500  # for this many steps,
  decay_to: 0.05  # to this share of lr
  start_step: 0
  parts: {}
  freeze: []

discriminator_optimizer_params:
  lr: 1.0e-3
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: 1
  warmup_steps: 0
  epoch_decay: 1
  decay_start: 0
  decay_steps: 0
  decay_to: 1
  start_step: 4500  # before this step it is not even run
  parts: {}
  freeze: []
