# Trains a published VITS voice further. The result is still a VITS, which other tools can train on.
# For a new voice on a CPU, vits_quick.yml gives a far cleaner one in the same time.
# docs/fine-tuning.md gives the reasons for these values, and what to change on a GPU.
# The model's sizes, audio settings and symbols come from pretrained_model.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 5}  # only the demo has a limit, unless you write a plain number

# One of our runs, a Piper .onnx or .ckpt, an original VITS .pth or a transformers VitsModel.
# auto is an English Piper voice with a pitch like your speaker's.
pretrained_model: auto
load_only_params: true

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_5000
epochs: null       # the first limit reached ends the run
max_steps: null

batch_size: 4      # clips per process and batch
batch_seconds: null
gradient_accumulation_steps: 1
segment_frames: 48 # how much of each clip the decoder sees; it has the most to learn
max_bad_steps: 5

seed: 1234
log_every: 25      # intervals are in steps
validate_every: 500  # null never validates
save_every: 250
keep_checkpoints: 3
keep_models: false # true keeps each save's inference weights, in models/
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
validation_samples: 2
best_by: loss      # what chooses best/: the mel loss, or a score such as word_error
patience: null     # stop after this many validations without a new best
scoring:
  scores: []       # to log at each validation, such as [word_error, similarity]
  clips: 16
  recogniser: null

repo_id: null      # a Hugging Face repository, as owner/name, to back the run up to
backup:
  private: true
  corpus: false    # true sends the recordings too

text:  # null is the pretrained model's; set these for another language
  phonemizer: null
  language: null
  other_languages: null  # those that a row may choose instead, such as [de, fr]
  dictionary: null  # a file of word|pronunciation lines
  merge_n: null

synthesis:  # how the model speaks by default
  speed: 1
  noise: 0.4  # a young voice is clearer with less than the usual 0.667 and 0.8
  duration_noise: 0.4
  sdp_ratio: null  # with both duration predictors, the stochastic one's share

dataset_params:
  columns: null       # null detects them; or name them, as in [audio, speaker, text]
  separator: null     # null detects it
  encoding: null      # null is UTF-8, or what a byte-order mark says
  sub_folders: speakers  # or styles: what they name in a corpus without a list
  max_seconds: 30     # longer clips are named and left out
  trim_silence: false # true leaves 0.1 s before and after the speech
  loudness: null      # a level in LUFS, such as -23, to bring every clip to
  val_fraction: 0.02
  val_max_clips: 16
  group_by_length: true  # false shuffles plainly, and computes more padding
  fixed_shapes: null     # null pads to a few sizes on a GPU, or when compiled
  loader_workers: null   # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null        # null is ~/.cache/voxloop

rebuild:  # of the parts that an exported file lacks; done once for each voice
  sentences: 150
  posterior_layers: 6
  posterior_steps: 400
  duration_steps: 100
  always: false

model:
  duration_dropout: 0.1
  inputs:  # beside the symbols; docs/styles.md describes them
    tones: false
    languages: false
    bert: {}     # a model for each language, such as {en-us: google-bert/bert-base-uncased}
    style: null  # resemblyzer switches styles on
  text_encoder:
    dropout: 0
style_vectors: null  # your own styles, as an .npz or a style_vectors.npy

discriminator:  # a light one, unless pretrained_model brings its own
  resolutions: [512, 2048]  # these learn at once, and those on the waveform slowly
  periods: [2, 3, 5]
  channels: 128
  norm: weight
duration_discriminator:
  kind: null   # conv or lstm switches it on
  dropout: 0.1
wavlm_discriminator:
  model: null  # such as microsoft/wavlm-base-plus
  channels: 64

loss_weights:
  mel: 30
  stft: 15
  kl: 0.25  # more would pull the new speaker's latent frames back to the old speaker's
  duration: 1
  adversarial: 1
  features: 2
  duration_adversarial: 1
  wavlm_adversarial: 1
  wavlm_features: 1
pace_weight: 5  # within the duration loss; without it the voice hurries
alignment_noise: 0    # lets alignment search explore at first
alignment_noise_steps: 5000

# The stages. At first, only the sound changes: the posterior encoder, the flow and the decoder.
optimizer_params:  # AdamW
  lr: 5.0e-4
  warmup_steps: 15
  decay_start: 500
  decay_steps: 300
  decay_to: 0.2
  parts:
    decoder: {lr_scale: 0.5}
    durations: {start_step: 350, lr_scale: 0.3}     # once the alignments can be trusted
    text_encoder: {start_step: null, lr_scale: 0.1} # never: training it costs intelligibility
  freeze: []  # parts that never train
  start_step: 0
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: null
  epoch_decay: 0.999875

discriminator_optimizer_params:
  lr: 5.0e-4
  start_step: 450  # it learns alone at first
  warmup_steps: 0
  decay_start: 0
  decay_steps: 0
  decay_to: 1
  parts: {}
  freeze: []
  betas: [0.8, 0.99]
  eps: 1.0e-9
  weight_decay: 0.01
  max_grad_norm: null
  epoch_decay: 0.999875

# These two sections take the same keys.
duration_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.999875}
wavlm_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.999875}

adversarial_start: 500  # from here its verdict reaches the generator
