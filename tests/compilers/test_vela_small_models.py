import pytest

from tests.compilers.vela_round_trip import check_round_trip, real_models


@pytest.mark.parametrize("name", real_models(large=False))
def test_what_vela_makes_of_a_small_model_is_read_back(name):
    check_round_trip(name)
