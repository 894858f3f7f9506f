import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lrcore.terms.products import for_each_row, over_rows


@given(
    st.integers(1, 30), st.integers(0, 70), st.sampled_from([1, 767, 2048, 2049, 4096, 5001]), st.booleans()
)
def test_every_form_is_the_plain_product(outputs, terms, rows, is_slice):
    random = np.random.default_rng(0)
    dense = random.normal(size=(terms, rows + 3 * is_slice))[:, :rows]
    coefficients, factors = random.normal(size=(terms, outputs)).T, random.normal(size=(outputs, rows))
    np.testing.assert_allclose(for_each_row(coefficients, dense), coefficients @ dense, atol=1e-9)
    np.testing.assert_allclose(over_rows(factors, dense), factors @ dense.T, atol=1e-9)
