"""Writes subtitles for English speech in a WAV file. gridstride computes all of it.

pip install . soundfile huggingface_hub
python examples/subtitles.py talk.wav talk.srt
"""

import argparse
import math
from pathlib import Path

import soundfile

import gridstride as gs
from wav2vec2 import FILES, SAMPLE_RATE, Model

# The samples from one frame to the next, and those that a frame needs.
STRIDE, FRAME = 320, 400
# A long recording goes in pieces of so many frames, which also hear so many on each side.
PIECE, CONTEXT = 1000, 100


def model_folder(name: str) -> Path:
    """A folder, or the name of a model on Hugging Face's hub, which is downloaded once."""
    if Path(name).is_dir():
        return Path(name)
    if name.startswith((".", "/", "~")):
        raise FileNotFoundError(f"there is no folder {name}")
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(name, file)) for file in FILES][0].parent


def read_sound(path: Path, device: str) -> gs.Array:
    """One channel at the model's rate, with a mean of 0 and a variance of 1."""
    with path.open("rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    length = len(channels) * SAMPLE_RATE // rate
    if length < FRAME:
        raise ValueError(f"{path} has less than {1000 * FRAME // SAMPLE_RATE} ms of sound")
    sound = gs.mean(gs.asarray(channels, device=device), axis=1)
    if rate != SAMPLE_RATE:
        # Whole seconds have a whole number of samples at both rates.
        seconds = math.ceil(sound.size / rate)
        sound = gs.fft.irfft(gs.fft.rfft(sound, n=seconds * rate), n=seconds * SAMPLE_RATE)[:length]
    return (sound - gs.mean(sound)) / gs.sqrt(gs.var(sound) + 1e-7)


def logits_of(model: Model, sound: gs.Array) -> gs.Array:
    """One row for each frame."""
    frames, pieces = (sound.size - FRAME) // STRIDE + 1, []
    for start in range(0, frames, PIECE):
        first = max(start - CONTEXT, 0)
        heard = sound[first * STRIDE : (start + PIECE + CONTEXT) * STRIDE + FRAME]
        pieces.append(model(heard[None])[0, start - first :][:PIECE])
    return gs.concat(pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sound", type=Path, help="a WAV file, of any rate and channels")
    parser.add_argument("out", type=Path, help="a .srt, .vtt, .ctm or .json file")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a name or a folder")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    if args.out.suffix.lower() not in (".srt", ".vtt", ".ctm", ".json"):
        parser.error(f"{args.out} does not end in .srt, .vtt, .ctm or .json")
    try:
        sound, folder = read_sound(args.sound, args.device), model_folder(args.model)
        vocabulary = gs.ctc.Vocabulary(folder / "vocab.json")
        logits = logits_of(Model.load(folder, args.device), sound)
        text = gs.ctc.decode(logits, vocabulary=vocabulary)[0][0].text
        if not text:
            raise ValueError(f"the model hears no speech in {args.sound}")
        timed = gs.ctc.align_text(logits, text, vocabulary, frame_seconds=STRIDE / SAMPLE_RATE)
        timed.save(args.out)
    except soundfile.LibsndfileError as error:
        parser.exit(2, f"error: cannot read {args.sound}: {error.error_string}\n")
    except (OSError, RuntimeError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    print(text)


if __name__ == "__main__":
    main()
