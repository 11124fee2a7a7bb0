"""`gs.torch`, against PyTorch's own loss and torchaudio's alignment."""

import pytest

import gridstride as gs

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture
def where(fast_device):
    return str(fast_device)


def batch(where, dtype=torch.float64, frames=40, items=4, classes=7, labels=9):
    torch.manual_seed(1)
    logits = torch.randn(frames, items, classes, dtype=dtype, device=where, requires_grad=True)
    targets = torch.randint(1, classes, (items, labels), device=where)
    lengths = torch.randint(frames // 2, frames, (items,)), torch.randint(0, labels, (items,))
    return logits, targets, *lengths


def solved(loss, logits, *arguments, **options):
    """The loss, and the gradient at the logits of a weighted sum of it."""
    found = loss(logits.log_softmax(-1), *arguments, **options)
    weights = torch.arange(2.0, 2 + found.numel(), device=found.device).view(found.shape)
    return found, torch.autograd.grad((found * weights).sum(), logits)[0]


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_the_loss_is_pytorchs(where, reduction):
    logits, targets, frames, lengths = batch(where)
    frames[0], lengths[0] = 2, 5
    flat = torch.cat([row[:length] for row, length in zip(targets, lengths, strict=True)])
    options = {"reduction": reduction, "zero_infinity": True}
    expected = solved(F.ctc_loss, logits, targets, frames, lengths, **options)
    for arguments in [
        (targets, frames, lengths),
        (targets.int(), frames.to(where), lengths.to(where).int()),
        (flat.cpu().float(), frames.tolist(), tuple(lengths)),
    ]:
        found = solved(gs.torch.ctc_loss, logits, *arguments, **options)
        torch.testing.assert_close(found, expected)
    module = gs.torch.CTCLoss(**options, from_logits=True)
    torch.testing.assert_close(module(logits, targets, frames, lengths), expected[0])
    one = (logits[:, 1], targets[1, : lengths[1]], frames[1], lengths[1])
    found, expected = (solved(it, *one, **options) for it in (gs.torch.ctc_loss, F.ctc_loss))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("from_logits", [False, True])
def test_the_gradient_is_the_true_derivative(where, from_logits):
    logits, *rest = batch(where, frames=12, items=2, classes=3, labels=3)
    batch_first = logits.detach().transpose(0, 1).contiguous().requires_grad_()

    def loss(scores):
        return gs.torch.ctc_loss(scores.transpose(0, 1), *rest, 0, "none", from_logits=from_logits)

    assert torch.autograd.gradcheck(loss, batch_first)
    (gradient,) = torch.autograd.grad(loss(batch_first).sum(), batch_first, create_graph=True)
    with pytest.raises(RuntimeError, match="autograd formula"):
        gradient.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_and_autocast(where, dtype):
    features, *rest = batch(where, torch.float32)
    with torch.autocast(features.device.type, dtype=dtype):
        logits = features @ torch.eye(7, device=where)
        loss = gs.torch.ctc_loss(logits, *rest, from_logits=True)
    (gradient,) = torch.autograd.grad(1024 * loss, logits)
    wide = logits.detach().double().requires_grad_()
    expected = F.ctc_loss(wide.log_softmax(2), *rest)
    torch.testing.assert_close(loss, expected.float())
    torch.testing.assert_close(gradient, torch.autograd.grad(1024 * expected, wide)[0].to(dtype))


def test_it_compiles_without_a_break(where):
    logits, targets, frames, lengths = batch(where, torch.float32)
    compiled = torch.compile(gs.torch.ctc_loss, fullgraph=True)
    expected = solved(gs.torch.ctc_loss, logits, targets, frames, lengths)
    torch.testing.assert_close(solved(compiled, logits, targets, frames, lengths), expected)
    arguments = (logits, targets, frames, lengths, 0, "none", False, True)
    torch.library.opcheck(torch.ops.gridstride.ctc_loss, arguments)

    inputs = (logits.detach().transpose(0, 1), targets, frames, lengths)
    found = torch.compile(gs.torch.forced_align, fullgraph=True)(*inputs)
    torch.testing.assert_close(found, gs.torch.forced_align(*inputs))

    def step(log_probs):
        return F.ctc_loss(log_probs, targets, frames, lengths)

    with gs.torch.patch():
        torch.testing.assert_close(solved(torch.compile(step), logits), expected)


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_transforms_see_the_patched_loss():
    from torch.fx.experimental.proxy_tensor import make_fx

    logits, targets, frames, lengths = batch("cpu")
    other = 2 * logits.detach()

    def loss(logits):
        return F.ctc_loss(logits.log_softmax(2), targets, frames, lengths)

    expected = loss(other), torch.func.grad(loss)(other)
    with gs.torch.patch():
        for traced in (torch.jit.trace(loss, logits.detach()), make_fx(loss)(logits.detach())):
            torch.testing.assert_close((traced(other), torch.func.grad(loss)(other)), expected)


def test_new_lengths_compile_nothing_new():
    logits, targets, frames, _ = batch("cpu")

    def loss(lengths):
        return gs.torch.ctc_loss(logits, targets, list(frames), lengths)

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for first in range(2, 10):
        for lengths in ([first, 2, 3, 4], [5, first, 6, 7]):
            torch.testing.assert_close(compiled(lengths), loss(lengths))


def test_lengths_that_change_after_the_loss_spoil_no_gradient():
    logits, targets, frames, lengths = batch("cpu")
    loss = gs.torch.ctc_loss(logits, targets, frames, lengths)
    expected = torch.autograd.grad(gs.torch.ctc_loss(logits, targets, frames, lengths), logits)
    frames.fill_(20)
    torch.testing.assert_close(torch.autograd.grad(loss, logits, retain_graph=True), expected)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_a_patch_reaches_subclasses_and_is_undone(where):
    class Doubled(torch.nn.CTCLoss):
        def forward(self, *arguments):
            return 2 * super().forward(*arguments)

    logits, *rest = batch(where, torch.float16)
    with gs.torch.patch():
        with gs.torch.patch():
            pass
        assert Doubled(reduction="sum")(logits, *rest) == 2 * gs.torch.ctc_loss(
            logits, *rest, 0, "sum"
        )
    with pytest.raises(RuntimeError, match="not implemented for 'Half'"):
        Doubled()(logits, *rest)


def test_a_patch_reaches_wav2vec2(where):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 8}
    convolutions = {"conv_dim": (8, 8), "conv_kernel": (8, 4), "conv_stride": (4, 2)}
    config = transformers.Wav2Vec2Config(num_attention_heads=2, **sizes, **convolutions)
    torch.manual_seed(1)
    model = transformers.Wav2Vec2ForCTC(config).to(where).eval()
    audio = torch.randn(2, 400, device=where)
    labels = torch.tensor([[1, 2, 2, 5], [3, 7, -100, -100]], device=where)

    def step():
        loss = model(audio, labels=labels).loss
        return loss.grad_fn.name(), loss, torch.autograd.grad(loss, model.lm_head.weight)

    theirs = step()
    with gs.torch.patch():
        ours = step()
    assert "Eager" in ours[0] and "Eager" not in theirs[0]
    torch.testing.assert_close(ours[1:], theirs[1:], rtol=1e-3, atol=1e-3)


def test_a_model_trains_to_the_same_curve(where):
    def curve(loss_of):
        torch.manual_seed(1)
        targets = torch.randint(1, 6, (16, 5), device=where)
        frames = F.one_hot(targets.repeat_interleave(4, 1).T, 6).double()
        frames += 0.1 * torch.randn_like(frames)
        rnn, head = torch.nn.GRU(6, 16).to(frames), torch.nn.Linear(16, 6).to(frames)
        optimiser = torch.optim.Adam([*rnn.parameters(), *head.parameters()], lr=0.03)
        for _ in range(80):
            loss = loss_of(head(rnn(frames)[0]).log_softmax(2), targets, [20] * 16, [5] * 16)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    ours, theirs = list(curve(gs.torch.ctc_loss)), list(curve(F.ctc_loss))
    assert ours == pytest.approx(theirs, rel=1e-6) and ours[-1] < 0.1 * ours[0]


def test_alignments_are_torchaudios(where):
    forced_align = pytest.importorskip("torchaudio").functional.forced_align
    logits, targets, frames, lengths = batch(where, frames=400, labels=60)
    log_probs, targets = logits.detach().log_softmax(2).transpose(0, 1), targets.int()
    paths, scores = gs.torch.forced_align(log_probs, targets, frames, lengths + 1)
    for item, (end, length) in enumerate(zip(frames, lengths + 1, strict=True)):
        own = slice(item, item + 1)
        expected = forced_align(log_probs[own, :end].contiguous(), targets[own, :length])
        torch.testing.assert_close((paths[own, :end], scores[own, :end]), expected)
        assert not paths[item, end:].any() and not scores[item, end:].any()
    with pytest.raises(ValueError, match="item 0: its target needs"):
        gs.torch.forced_align(log_probs[:, :9], targets)


def test_it_works_on_the_current_stream_and_does_not_wait(gpu):
    logits, targets, frames, lengths = batch("cuda", torch.float32)
    arguments = (targets, frames.cuda(), lengths.cuda())
    expected = solved(gs.torch.ctc_loss, logits, *arguments)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        copy = logits.detach().clone().requires_grad_()
        solved(gs.torch.ctc_loss, copy * 2, *arguments)
        torch.cuda._sleep(2_000_000_000)
        found = solved(gs.torch.ctc_loss, copy * 1, *arguments)
        assert not stream.query()
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_what_only_the_gpu_sees_fails_the_next_call(gpu):
    logits, targets, frames, lengths = batch("cuda")
    lengths = lengths.cuda() + 1
    spoilt = targets.index_fill(0, torch.tensor(2, device="cuda"), 7)
    loss = gs.torch.ctc_loss(logits, spoilt, frames, lengths, reduction="none")
    assert loss.isnan().tolist() == [False, False, True, False]
    with pytest.raises(ValueError, match="item 2: a label"):
        gs.torch.ctc_loss(logits, targets, frames, lengths)
    assert gs.torch.ctc_loss(logits, targets, frames, lengths).isfinite()
