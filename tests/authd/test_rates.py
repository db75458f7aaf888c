from types import SimpleNamespace

import pytest

from torsion.authd import rates


@pytest.fixture
def host(tmp_path, monkeypatch):
    errors, clock = [], SimpleNamespace(now=100.0)
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: clock.now))
    limiter = rates.RateLimiter(str(tmp_path), SimpleNamespace(error=errors.append))

    def refusal_with(setting):
        """Returns the refusal of a flood that comes a minute after the file was changed."""
        (tmp_path / "torque.cfg").write_text(setting)
        clock.now += 60
        with pytest.raises(rates.RateExceeded) as caught:  # noqa: PT012
            while True:
                limiter.admit(1001)
        return str(caught.value)

    return SimpleNamespace(refusal_with=refusal_with, errors=errors)


@pytest.mark.parametrize("value", ["fast", "0", "-5", "2.5", "1,000", "9" * 30])
def test_a_malformed_rate_is_logged_once_and_the_last_good_one_stays(host, tmp_path, value):
    assert "limit of 7 requests" in host.refusal_with("\ufeffmaxrequestrate = 7\r\n")
    assert host.errors == []
    for _ in range(2):
        assert "limit of 7 requests" in host.refusal_with(f"MAXREQUESTRATE {value}\n")
    (error,) = host.errors
    assert error.startswith(f"{tmp_path}/torque.cfg: MAXREQUESTRATE is '{value}'; write a ")
    assert error.endswith("The limit stays at 7 requests a second")
    assert "limit of 5000 requests" in host.refusal_with("")
