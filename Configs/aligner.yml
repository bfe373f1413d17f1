# An aligner for your own corpus, in any language, from nothing but its audio and text.
# docs/aligning.md describes it. Hardware and precision come from `accelerate config`.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 2}  # only the demo has a limit, unless you write a plain number

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_200
pretrained_model: null  # an aligner to start from; its sizes replace those below
load_only_params: true  # false takes its optimiser state too

epochs: null       # the first limit reached ends the run
max_steps: 600     # as optimizer_params.cycle_steps

batch_size: null   # clips per process and batch
batch_seconds: 40  # seconds of padded audio per batch, used when batch_size is null
gradient_accumulation_steps: 1
max_bad_steps: 5   # this many non-finite updates in a row stop the run

seed: 1234
log_every: 100     # intervals are in steps; each epoch's losses are logged too
validate_every: 300  # with plots; null never validates
save_every: 200
keep_checkpoints: 3
keep_models: false
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
validation_samples: 2  # clips plotted
patience: null     # stop after this many times validate_every without a new best

repo_id: null      # a Hugging Face repository, as owner/name, to back the run up to
backup:
  private: true
  corpus: false    # true sends the recordings too

text:  # null is the pretrained model's, or else espeak and en-us
  phonemizer: null  # characters needs no knowledge of the language; none takes spaced phones
  language: null
  other_languages: null  # those that a row may choose instead, such as [de, fr]
  dictionary: null  # a file of word|pronunciation lines
  merge_n: null

audio:  # 10 ms frames
  sample_rate: 16000
  n_fft: 512
  win_length: 400
  hop_length: 160
  n_mels: 40
  f_min: 20
  f_max: null         # null is half the sample rate
  mel_convention: vits

dataset_params:
  columns: null       # null detects them; or name them, as in [audio, text, speaker]
  separator: null     # null detects it
  encoding: null      # null is UTF-8, or what a byte-order mark says
  sub_folders: speakers
  max_seconds: 30     # longer clips are named and left out
  trim_silence: false
  loudness: null      # a level in LUFS, such as -23, to bring every clip to
  val_fraction: 0.02
  val_max_clips: 32
  group_by_length: true  # false shuffles plainly, and computes more padding
  fixed_shapes: null     # null pads to a few sizes on a GPU, or when compiled
  loader_workers: null   # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null        # null is ~/.cache/voxloop

model:
  method: gaussian  # aligner_attention.yml has the other
  cepstra: 13
  pauses:
    min_frames: 5  # between words; those at either end may be shorter
    sure_frames: 25  # stillness that lasts this long is all but surely one
    cost: 4        # more finds fewer
    bonus: 1.5     # per frame; more leaves breaths and echoes to the pause

guidance_steps: 240  # over these, the prior for an even pace fades
loss_weights:
  likelihood: 1

optimizer_params:  # AdamW
  lr: 0.05          # the peak of one cycle,
  cycle_steps: 600  # which lasts this long,
  pct_start: 0.05   # and rises for this share of it
  betas: [0.9, 0.98]
  eps: 1.0e-9
  weight_decay: 0
  max_grad_norm: 5
  epoch_decay: 1
  parts:
    states: {start_step: 300}  # sooner, a phone's outer states creep into its neighbours
  freeze: []
