"""The example that goes from sound to subtitles. It downloads its model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly
from support import host

import gridstride as gs

pytestmark = pytest.mark.large
soundfile = pytest.importorskip("soundfile")
pytest.importorskip("huggingface_hub")

EXAMPLES, CLIP = Path(__file__).parents[2] / "examples", "librispeech-1995-1837-0001"
# A folder with the model, for a machine that cannot reach the hub.
MODEL = os.environ.get("GRIDSTRIDE_TEST_MODEL", "facebook/wav2vec2-base-960h")


@pytest.fixture
def speech():
    if "GRIDSTRIDE_TEST_DATA" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_DATA is not set")
    return Path(os.environ["GRIDSTRIDE_TEST_DATA"]) / "speech"


def subtitles(*arguments):
    command = [sys.executable, EXAMPLES / "subtitles.py", "--model", MODEL, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_logits_are_the_stored_ones(speech, fast_device, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from subtitles import Model, logits_of, model_folder, read_sound

    model = Model.load(model_folder(MODEL), fast_device)
    logits = logits_of(model, read_sound(speech / f"{CLIP}.wav", fast_device))
    assert logits.dtype == gs.float32
    np.testing.assert_allclose(
        host(logits), np.load(speech / f"{CLIP}.logits.npy"), rtol=0, atol=1e-2
    )


def test_a_long_stereo_recording_at_another_rate(speech, tmp_path):
    sound, _ = soundfile.read(speech / f"{CLIP}.wav")
    sound = resample_poly(np.tile(sound, 3), 441, 160)
    soundfile.write(tmp_path / "a.wav", np.stack([sound, sound / 2], 1), 44100, "PCM_24")
    done = subtitles(tmp_path / "a.wav", tmp_path / "a.json")
    clip = json.loads((speech / "reference.json").read_text())["clips"][CLIP]
    assert done.stdout.split() == clip["greedy_transcript"].split() * 3, done.stderr
    starts = np.reshape(
        [it["start"] for it in json.loads((tmp_path / "a.json").read_text())["words"]], (3, -1)
    )
    np.testing.assert_allclose(np.diff(starts, axis=0), 8.73, atol=0.07)


def test_what_is_no_sound_is_refused(tmp_path):
    (tmp_path / "text.wav").write_text("no sound")
    soundfile.write(tmp_path / "short.wav", np.zeros(100), 16000)
    for name, message in [
        ("absent", "No such file"),
        ("text", "cannot read"),
        ("short", "less than 25 ms"),
    ]:
        done = subtitles(tmp_path / f"{name}.wav", tmp_path / "a.srt")
        assert done.returncode == 2 and message in done.stderr
