// The microphone, with none of the processing that a browser applies to calls.

// Each of these would be learnt by the voice, as pumping or as a watery sound.
const NO_PROCESSING = {
  echoCancellation: false,
  noiseSuppression: false,
  autoGainControl: false,
  voiceIsolation: false,
};
const ADVICE = {
  NotAllowedError:
    "This page may not use the microphone. Allow it in the site settings beside the address bar, and in your system's privacy settings, and then try again.",
  NotFoundError: "No microphone was found. Plug one in, and then try again.",
  OverconstrainedError:
    "The microphone that you chose is not there. Plug it in and choose it again, or try again with the usual one.",
  NotReadableError:
    "The microphone cannot be opened. Close any other program that uses it, and then try again.",
};
const INSECURE =
  "A browser allows the microphone only on localhost or over HTTPS. Open this page on the server's own machine, through a tunnel such as ssh -L 8000:localhost:8000, or behind a proxy with TLS.";

// By sample rate. They are kept, so that a take can still be recorded while the server is away.
const contexts = new Map();

export class Microphone {
  /** `onBlock` gets each Float32Array of samples, and `onLost` is called if it is unplugged. */
  static async open(deviceId, onBlock, onLost) {
    if (!navigator.mediaDevices) throw new Error(INSECURE);
    let stream;
    try {
      const device = deviceId ? { deviceId: { exact: deviceId } } : {};
      stream = await navigator.mediaDevices.getUserMedia({
        audio: { ...NO_PROCESSING, ...device },
      });
    } catch (error) {
      const advice =
        ADVICE[error.name] ??
        `The microphone failed (${error.name}). Choose another, or try again.`;
      throw new Error(advice, { cause: error });
    }
    const [track] = stream.getAudioTracks();
    try {
      return new Microphone(
        stream,
        await contextAt(track.getSettings().sampleRate),
        onBlock,
        onLost,
      );
    } catch {
      track.stop();
      throw new Error("The recorder did not load. Check that the server runs, and then try again.");
    }
  }

  #track;
  #source;
  #capture;

  constructor(stream, context, onBlock, onLost) {
    [this.#track] = stream.getAudioTracks();
    this.#track.onended = onLost;
    const settings = this.#track.getSettings();
    this.sampleRate = context.sampleRate;
    this.deviceId = settings.deviceId;
    this.isProcessed = Object.keys(NO_PROCESSING).some((name) => settings[name]);

    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    this.#capture = new AudioWorkletNode(context, "capture", mono);
    this.#capture.port.onmessage = ({ data }) => onBlock(data);
    this.#source = context.createMediaStreamSource(stream);
    this.#source.connect(this.#capture);
    context.resume();
  }

  close() {
    this.#track.stop();
    this.#capture.port.close();
    this.#source.disconnect();
    this.#source.context.suspend();
  }
}

/** At the device's own rate, the browser does not resample. */
async function contextAt(sampleRate) {
  if (!contexts.has(sampleRate)) {
    const context = new AudioContext({ sampleRate });
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    contexts.set(sampleRate, context);
  }
  return contexts.get(sampleRate);
}

/** Each microphone as [id, name]. A browser tells their names once one has been allowed. */
export async function listMicrophones() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  const inputs = devices.filter((device) => device.kind === "audioinput");
  return inputs.map((device) => [device.deviceId, device.label || "Microphone"]);
}
