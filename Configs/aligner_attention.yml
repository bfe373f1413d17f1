# The aligner of Badlani et al. (2021). aligner.yml places boundaries a little more exactly.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 600          # keep it equal to optimizer_params.cycle_steps
batch_seconds: 30       # seconds of audio in a batch
pretrained_model: null  # an aligner to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters

log_every: 100          # steps between records of the losses
validate_every: 300     # steps between validations
save_every: 200         # steps between checkpoints
dataset_params:
  val_max_clips: 32     # the most clips to hold out for validation

audio:                  # frames of 10 ms
  sample_rate: 16000
  n_fft: 512
  win_length: 400
  hop_length: 160
  n_mels: 40
  f_min: 20

model:
  method: attention
  text_channels: 64
  attention_channels: 64
  temperature: 0.15     # at the published 0.0005, nothing is learnt for hundreds of steps
  text_kernel: 1        # a phone that sees its neighbours drifts into them
  standardise: true     # takes each clip's mean spectrum out
  states: 3             # keys for each phone
  pauses:
    min_frames: 5       # the shortest pause between two words
    sure_frames: 25     # stillness that lasts this long is almost surely a pause
    cost: 10            # a higher cost finds fewer pauses
    bonus: 0            # a higher bonus gives breaths and echoes to the pause
guidance_steps: 180     # the prior for an even pace fades over these steps
final_blank_cost: 8     # in as many more, the cost of matching no phone rises to this
binarisation_start: 500 # the step from which the binarisation loss counts

optimizer_params:
  lr: 4.0e-3            # the peak of the learning rate's one cycle
  cycle_steps: 600      # the length of that cycle
  betas: [0.9, 0.98]
  weight_decay: 5.0e-4
  max_grad_norm: 5
  epoch_decay: 1
  parts:
    states: {start_step: 150, lr_scale: 10}  # once the phones have settled
