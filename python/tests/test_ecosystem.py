"""SciPy, scikit-learn and einops give NumPy's answers on our arrays, on their device."""

import einops.array_api as einops
import numpy as np
import pytest
import sklearn
from scipy import cluster, fft, integrate, special, stats
from scipy.spatial.transform import Rotation
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing
from support import host

import gridstride as gs

CALLS = {
    "softmax": lambda x, y: special.softmax(x, axis=1),
    "logsumexp": lambda x, y: special.logsumexp(x, axis=0),
    "zscore": lambda x, y: stats.zscore(x),
    "skew": lambda x, y: stats.skew(x) + stats.kurtosis(x) + stats.moment(x, 3),
    "gmean": lambda x, y: stats.gmean(abs(x)) + stats.sem(x) + stats.variation(x),
    "rfft": lambda x, y: fft.rfft(x, axis=0),
    "fftn": lambda x, y: fft.fftshift(fft.fftn(x)),
    "trapezoid": lambda x, y: integrate.trapezoid(x, dx=0.5, axis=0),
    "whiten": lambda x, y: cluster.vq.whiten(x),
    "rotation": lambda x, y: Rotation.from_quat(x[:, :4]).as_matrix(),
    "pca": lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    "ridge": lambda x, y: linear_model.Ridge(solver="svd").fit(x, x[:, 0] * x[:, 1]).predict(x),
    "lda": lambda x, y: (
        discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict_proba(x)
    ),
    "scalers": lambda x, y: preprocessing.StandardScaler().fit_transform(
        preprocessing.MinMaxScaler().fit_transform(x)
    ),
    "labels": lambda x, y: preprocessing.LabelEncoder().fit_transform(y * 7),
    "kernels": lambda x, y: metrics.pairwise.rbf_kernel(x) + metrics.pairwise.cosine_similarity(x),
    "scores": lambda x, y: (
        x[0] * metrics.r2_score(x[:, 0], x[:, 1]) * metrics.accuracy_score(y, y * y)
    ),
    "rearrange": lambda x, y: einops.rearrange(x, "(a b) c -> c (b a)", a=5),
    "reduce": lambda x, y: einops.reduce(x, "(a b) c -> b", "mean", a=5),
    "repeat": lambda x, y: einops.repeat(x, "a c -> (c 2) a"),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_answers_are_numpys(device, name):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(30, 5)), rng.integers(0, 3, 30)
    with sklearn.config_context(array_api_dispatch=True):
        found = CALLS[name](gs.asarray(a, device=device), gs.asarray(b, device=device))
    assert found.device == device
    np.testing.assert_allclose(host(found), CALLS[name](a, b), rtol=1e-9, atol=1e-12)
