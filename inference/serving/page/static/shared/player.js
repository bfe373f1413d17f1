// Plays one sound at a time.

let context = null;
let playing = null; // { source, button }

/** Decoding needs no output device, so it works before the user has pressed anything. */
export async function decode(blob) {
  return new OfflineAudioContext(1, 1, 48000).decodeAudioData(await blob.arrayBuffer());
}

/**
 * Plays an AudioBuffer from `start` to `end` seconds, and shows `button` as pressed meanwhile.
 * `onTime` gets the position at each frame. Resolves once the sound is over, to whether it
 * reached its end.
 */
export function play(buffer, button, { start = 0, end = buffer.duration, onTime } = {}) {
  stopPlaying();
  context ??= new AudioContext();
  context.resume();
  const source = new AudioBufferSourceNode(context, { buffer });
  const began = context.currentTime;
  source.connect(context.destination);
  source.start(0, start, end - start);
  playing = { source, button };
  button.ariaPressed = "true";

  function followPosition() {
    if (playing?.source !== source) return;
    onTime(start + context.currentTime - began);
    requestAnimationFrame(followPosition);
  }
  if (onTime) followPosition();

  return new Promise((resolve) => {
    source.onended = () => {
      const reachedEnd = playing?.source === source;
      if (reachedEnd) stopPlaying();
      resolve(reachedEnd);
    };
  });
}

export function isPlaying(button) {
  return playing?.button === button;
}

export function stopPlaying() {
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  if (!playing) return;
  playing.button.ariaPressed = "false";
  playing.source.stop();
  playing = null;
}
