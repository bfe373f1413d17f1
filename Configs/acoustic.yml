# FastSpeech 2 at its published size, learning its own alignment. It needs a GPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 900000       # the run also ends after this many steps
batch_size: 16          # clips in a batch, for each process
pretrained_model: null  # an acoustic model to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued
textgrids: null         # a folder of TextGrids to take the durations from
vocoder: null           # voices the validation samples; null is Griffin-Lim

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters

log_every: 5            # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  # One of transformer, transformer_fs2, conformer, fastformer, lstransformer, reformer, convnext
  block_type: transformer
  decoder: {layers: 6}
  aligner: {temperature: 0.15, text_kernel: 1, standardise: true}  # learns sooner than the paper's

# The predictors wait until there is an alignment to learn from. With textgrids or a
# pretrained_model there is one from the start, so they do not wait.
alignment_steps: 6000
loss_starts:
  binarisation: 18000
binarisation_ramp: 10000  # that loss's weight rises over these steps

optimizer_params:
  lr: 1.0e-3
  betas: [0.9, 0.98]
  weight_decay: 0
  max_grad_norm: 1
  warmup_steps: 4000
  epoch_decay: 1
  inverse_sqrt: true    # after the warm-up, the learning rate falls with the root of the step
  drop_steps: [300000, 400000, 500000]  # at each of these, it is multiplied by 0.3
