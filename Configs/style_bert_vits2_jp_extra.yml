# Style-Bert-VITS2's own JP-Extra settings, for its base model and for exporting to its program.
# It needs `pip install ".[style-bert-vits2]"`.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 2           # clips in a batch, for each process; raise it on a GPU

# Its base model is hf://litagin/Style-Bert-VITS2-2.0-base-JP-Extra/G_0.safetensors
pretrained_model: null

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  phonemizer: multilingual  # reads Japanese, Mandarin and English
  language: ja          # en, ja or zh, for rows that name no language
  merge_n: false        # Japanese ん keeps its own symbol

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.6
  duration_noise: 0.8
  sdp_ratio: 0.2        # the stochastic duration predictor's share

log_every: 200          # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
seed: 42
keep_models: true       # keeps the weights of every save in models/
dataset_params:
  sub_folders: styles   # in a corpus without a list, sub-folders name styles and not speakers

audio:
  sample_rate: 44100    # recordings are resampled to this
  n_fft: 2048
  win_length: 2048
  hop_length: 512       # must equal the product of model.decoder.upsample_rates
  n_mels: 128

model:
  flow_layers: 6
  lone_speaker_vector: true
  flow_type: transformer
  duration_predictor: both
  inputs:               # what the text encoder reads beside the symbols
    tones: true
    languages: true
    bert:
      ja: ku-nlp/deberta-v2-large-japanese-char-wwm
    style: hf://Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx
  text_encoder:
    speaker_layer: 2
  decoder:
    channels: 512
    upsample_rates: [8, 8, 2, 2, 2]
    upsample_kernels: [16, 16, 8, 2, 2]
    resblock_type: 1
    resblock_kernels: [3, 7, 11]
    resblock_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
wavlm_discriminator:
  model: microsoft/wavlm-base-plus
alignment_noise: 0.01   # lets the alignment search explore at first

# epoch_decay multiplies the learning rate after each epoch.
optimizer_params: {lr: 1.0e-4, epoch_decay: 0.99996, max_grad_norm: 500}
discriminator_optimizer_params: {lr: 1.0e-4, epoch_decay: 0.99996}
duration_discriminator_optimizer_params: {lr: 1.0e-4, epoch_decay: 0.99996}
wavlm_discriminator_optimizer_params: {lr: 1.0e-4, epoch_decay: 0.99996}
