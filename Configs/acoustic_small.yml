# A small text-to-mel model. From an hour of speech, it learns to speak in 15 minutes on a CPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 4000         # the learning rate's decay ends here
batch_seconds: 16       # seconds of audio in a batch
pretrained_model: null  # an acoustic model to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued
textgrids: null         # a folder of TextGrids to take the durations from
vocoder: null           # voices the validation samples; null is Griffin-Lim
aligner_steps: 600      # without TextGrids, an aligner trains first for this many steps

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters

log_every: 50           # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  # One of transformer, transformer_fs2, conformer, fastformer, lstransformer, reformer, convnext
  block_type: convnext
  channels: 192
  encoder: {inner_channels: 576, kernel: 5}
  decoder: {layers: 4, inner_channels: 576, kernel: 7, dropout: 0}
  learn_alignment: false  # true trains the attention below, in place of fitting an aligner first
  aligner: {attention_channels: 64, temperature: 0.15, text_kernel: 1, standardise: true}
  predictors: {channels: 96, dropout: 0.2}
  pitch: frame          # or phoneme, or cwt
  prosody: {method: null, channels: 96}  # the methods are mixture and reference
  postnet: {layers: 0, channels: 192, dropout: 0.1}  # 0 layers leave it out

optimizer_params:
  lr: 3.0e-3
  betas: [0.9, 0.98]
  weight_decay: 0.05
  max_grad_norm: 1
  warmup_steps: 100
  epoch_decay: 1
  decay_start: 800      # from this step, the learning rate falls linearly,
  decay_steps: 3200     # for this many steps,
  decay_to: 0.02        # to this share of lr
