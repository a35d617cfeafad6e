import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hiergraph.pipeline.scaling import Scaling, log_sums


@given(arrays(np.float32, (7, 9), elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_scaling_is_a_signed_log_and_a_z_score(x):
    logs = np.sign(x) * np.log1p(abs(x.astype(float)))
    np.testing.assert_allclose(Scaling([], [0] * 9, [1] * 9).apply(x), logs, rtol=1e-6, atol=1e-37)
    scaling = Scaling.from_sums([], log_sums(x))
    np.testing.assert_allclose(scaling.mean, logs.mean(0), atol=1e-5)
    varied = logs.std(0) > 0.01
    np.testing.assert_allclose(scaling.apply(x).std(0)[varied], 1, rtol=1e-3)
