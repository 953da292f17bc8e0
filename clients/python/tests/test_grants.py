import jwt
import livelite
import pytest
from conftest import LIST, eventually, titles

SECRET = "s" * 32


@pytest.fixture
def guest(serve, tmp_path):
    (tmp_path / "config.toml").write_text(f'[grants]\nsecret = "{SECRET}"')
    with livelite.connect(serve("--config", tmp_path / "config.toml").url) as client:
        yield client


def test_a_grant_is_renewed_before_it_expires(guest, app):
    signed = []

    def grant():
        signed.append(livelite.sign_grant(LIST, [1], secret=SECRET, seconds=4))
        return signed[-1]

    rows = guest.subscribe(grant=grant)
    assert titles(next(rows)) == "ab"
    eventually(lambda: len(signed) >= 3)
    app.execute("DELETE FROM tasks WHERE id = 1")
    assert titles(next(rows)) == "b"


def test_a_grant_that_is_forged_expired_or_for_a_user_is_refused(guest):
    for settings in [{"secret": "x" * 32}, {"secret": SECRET, "seconds": -1}, {"secret": SECRET, "sub": "ann"}]:
        with pytest.raises(livelite.Error) as refusal:
            guest.query(grant=livelite.sign_grant(LIST, [1], **settings))
        assert refusal.value.code == "unauthorized"


def test_a_grant_that_cannot_be_fetched_stalls_its_query_only_for_a_while(guest):
    grants = [livelite.sign_grant(LIST, [1], secret=SECRET), "<h1>Bad Gateway</h1>", None, None, None]
    rows, never = guest.subscribe(grant=lambda: grants.pop() or 1 / 0), guest.subscribe(grant=lambda: 1 / 0)
    with pytest.raises(livelite.Error, match="cannot fetch the grant") as stall:
        next(rows)
    assert (stall.value.final, titles(next(rows))) == (False, "ab")
    guest.close()
    assert list(never) == []


def test_a_grant_names_its_tenant():
    grant = livelite.sign_grant(LIST, [1], secret=SECRET, tenant="acme")
    assert jwt.decode(grant, jwt.Key.load(SECRET, "HS256")).keys() == {"sql", "params", "iat", "exp", "tenant"}
